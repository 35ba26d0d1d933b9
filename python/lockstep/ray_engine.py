"""`lockstep sweep --engine ray`. Ray Tune places, runs and retries the trials; lockstep decides what they are and when
one stops, so that a sweep has one journal whichever engine runs it. The two talk in lines of JSON."""

import json
import os
import sys
from typing import Any, TextIO


class Lockstep:
    """The process that started this one."""

    def __init__(self) -> None:
        self.questions: TextIO = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # All that Ray prints goes to the log.
        self.plan: dict[str, Any] = json.loads(input())

    def ask(self, **question: object) -> Any:  # noqa: ANN401
        print(json.dumps(question), file=self.questions, flush=True)
        answer = sys.stdin.readline()
        if not answer:
            sys.exit(1)  # It is gone. Ray then ends the trials, which save.
        return json.loads(answer)


def main() -> None:
    lockstep = Lockstep()
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        from lockstep import ray_trials
    except ImportError as error:
        lockstep.ask(refusal=f"it needs Ray Tune ({error}); pip install 'lockstep-torch[ray]'")
    else:
        ray_trials.run(lockstep.plan, lockstep.ask)


if __name__ == "__main__":
    main()
