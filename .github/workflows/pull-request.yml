# Every pull request, and every push to main, gets the tests, the linters and the sanitizers.
name: Checks
on:
  pull_request:
  push:
    branches: [main]

permissions: {contents: read}
concurrency: {group: "checks-${{ github.ref }}", cancel-in-progress: true}

jobs:
  check:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: tests, script: .ci/run}
          - {name: sanitizers, script: scripts/sanitize}
    env: {UV_NO_CACHE: "1"}  # torch and CUDA take several GB, so keep one copy.
    steps:
      - run: apt-get update && apt-get install --yes git ca-certificates
      - uses: actions/checkout@v4
      # The checkout belongs to another user than the container's, and scripts/lint asks git for its files.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ${{ matrix.script }}
