# A tag such as v0.1.0 builds the manylinux wheel, trains every task with it, and attaches it to a draft release.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

jobs:
  wheel:
    runs-on: ubuntu-24.04
    # The oldest distribution that has all the libraries. Its glibc decides the manylinux tag.
    container: debian:12
    steps:
      - run: apt-get update && apt-get install --yes git ca-certificates
      - uses: actions/checkout@v4
      - run: scripts/test --install -k wheel
      - uses: actions/upload-artifact@v4
        with: {name: wheel, path: dist/*.whl, if-no-files-found: error}

  release:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-24.04
    permissions: {contents: write}
    steps:
      - uses: actions/download-artifact@v4
        with: {name: wheel}
      - run: gh release create "$GITHUB_REF_NAME" ./*.whl --draft --generate-notes --repo "$GITHUB_REPOSITORY"
        env: {GH_TOKEN: "${{ github.token }}"}
