"""The Python side of `lockstep sweep --engine ray`.

Ray Tune places, runs and retries the trials. lockstep decides what they are and when one stops, so that a sweep has one
journal whichever engine runs it. The two talk in lines of JSON, over this process's standard input and output.
"""

import json
import os
import secrets
import sys
from typing import Any, TextIO


class Lockstep:
    """The process that started this one."""

    def __init__(self) -> None:
        # Standard output is kept for the questions, so all that Ray prints is sent to the log on standard error.
        self.questions: TextIO = os.fdopen(os.dup(sys.stdout.fileno()), "w")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self.plan: dict[str, Any] = json.loads(input())

    def ask(self, **question: object) -> Any:  # noqa: ANN401
        print(json.dumps(question), file=self.questions, flush=True)
        answer = sys.stdin.readline()
        if not answer:
            sys.exit(1)  # lockstep has ended. Ray then ends the trials, which save.
        return json.loads(answer)


def keep_a_new_cluster_private() -> None:
    """Whoever can reach a Ray cluster can run code on it. Ray reads these variables when it is imported."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system, this keeps it to the loopback address.
    os.environ["RAY_AUTH_MODE"] = "token"
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)


def main() -> None:
    lockstep = Lockstep()
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if not os.environ.get("RAY_ADDRESS"):
        keep_a_new_cluster_private()

    try:
        from lockstep import ray_trials
    except ImportError as error:
        lockstep.ask(refusal=f"it needs Ray Tune ({error}); pip install 'lockstep-torch[ray]'")
    else:
        ray_trials.run(lockstep.plan, lockstep.ask)


if __name__ == "__main__":
    main()
