"""The `lockstep` command: replaces this process with the native program."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "lockstep"
    os.environ["LOCKSTEP_PYTHON"] = sys.executable  # For the parts that are written in Python.
    os.execv(program, ["lockstep", *sys.argv[1:]])


if __name__ == "__main__":
    main()
