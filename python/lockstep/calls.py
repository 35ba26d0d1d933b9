"""One call of the program: Python values to its arguments, and its answer to a result or an exception."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from lockstep.errors import DivergedError, InputError, LockstepError, StoppedError
from lockstep.native import PROGRAM, environment

Pathlike = str | os.PathLike[str]


def plain(value: Any) -> Any:  # noqa: ANN401
    """For what JSON lacks: paths, ranges, and the numbers and arrays of NumPy and PyTorch."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "forward") or not isinstance(value, Iterable):
        raise InputError(f"a config cannot hold a {type(value).__name__}; for a module, give the path from save_model")
    return list(value)


def as_overrides(*layers: Mapping[str, object]) -> list[str]:
    """KEY=VALUE words. A later layer wins, key by key, as the command line does over a file."""
    words: dict[str, str] = {}

    def add(key: str, value: object) -> None:
        if isinstance(value, Mapping) and value and key != "sweep.space":  # The keys of a space have dots.
            for name, item in value.items():
                add(f"{key}.{name}", item)
        else:
            words.pop(key, None)
            words[key] = json.dumps(value, default=plain, ensure_ascii=False)

    for layer in layers:
        for key, value in layer.items():
            add(key.replace("__", "."), value)
    return [f"{key}={value}" for key, value in words.items()]


def as_flags(**flags: object) -> list[str]:
    given = {"--" + name.replace("_", "-"): value for name, value in flags.items() if value is not None}
    return [name if value is True else f"{name}={value}" for name, value in given.items() if value is not False]


def relay(process: "subprocess.Popen[str]") -> None:
    """Until the program ends. A notebook shows only what passes through `sys.stderr`."""
    for line in process.stderr or ():
        print(line, end="", file=sys.stderr, flush=True)
    process.wait()


def call(command: str, words: Iterable[str]) -> dict[str, Any]:
    """What `--json` prints. An interrupt is passed on, and raised here once the program has saved and ended."""
    with (
        tempfile.TemporaryFile("w+") as printed,
        subprocess.Popen(
            [PROGRAM, command, "--json", *words],
            stdin=subprocess.PIPE,  # It ends if this process is killed, and a supervised run then stops.
            stdout=printed,
            stderr=None if sys.stderr.isatty() else subprocess.PIPE,
            text=True,
            errors="replace",
            env=environment(),
            start_new_session=True,  # Or Ctrl-C would reach it twice, which means "do not save".
        ) as process,
    ):
        interrupt = None
        while process.returncode is None:
            try:
                relay(process)
            except KeyboardInterrupt as caught:
                interrupt = caught
                process.send_signal(signal.SIGINT)
        if interrupt:
            raise interrupt
        printed.seek(0)
        result: dict[str, Any] = json.loads(printed.read() or "{}")
    if result and "error" not in result:
        return result
    kinds = {kind.exit_code: kind for kind in (InputError, DivergedError, StoppedError)}
    raise kinds.get(process.returncode, LockstepError)(result.get("error", f"it ended with {process.returncode}"))
