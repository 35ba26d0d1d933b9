"""The `lockstep` command: replaces this process with the native program."""

import os
import sys

from lockstep.errors import LockstepError
from lockstep.native import PROGRAM, environment


def main() -> None:
    try:
        os.execve(PROGRAM, ["lockstep", *sys.argv[1:]], environment())
    except LockstepError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
