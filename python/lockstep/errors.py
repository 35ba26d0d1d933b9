"""The program's exit codes, as exceptions that carry its message."""


class LockstepError(Exception):
    """The program failed. This class itself stands for a crash."""

    exit_code = 1


class InputError(LockstepError):
    """Bad config, data or arguments, or a module that cannot be stored."""

    exit_code = 2


class DivergedError(LockstepError):
    """More steps were non-finite than the run allows."""

    exit_code = 3


class StoppedError(LockstepError):
    """A signal stopped the program before it had anything to save."""

    exit_code = 75
