"""Runs the native program once: turns Python values into its arguments, and its answer into a result or an error."""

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


def as_json_value(value: Any) -> Any:  # noqa: ANN401
    """Converts what `json` cannot write: paths, ranges, and the numbers and arrays of NumPy and PyTorch."""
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
            words.pop(key, None)  # So that it moves to the end.
            words[key] = json.dumps(value, default=as_json_value, ensure_ascii=False)

    for layer in layers:
        for key, value in layer.items():
            add(key.replace("__", "."), value)
    return [f"{key}={value}" for key, value in words.items()]


def as_nested(*layers: Mapping[str, object]) -> dict[str, Any]:
    """The config that those words stand for, as the sections of a file."""
    config: dict[str, Any] = {}
    for word in as_overrides(*layers):
        key, _, value = word.partition("=")
        *sections, last = key.split(".")

        section = config
        for name in sections:
            if not isinstance(section.setdefault(name, {}), dict):
                section[name] = {"name": section[name]}  # `optimizer: adam` is short for `optimizer: {name: adam}`.
            section = section[name]
        section[last] = json.loads(value)
    return config


def as_flags(**flags: object) -> list[str]:
    """--name=value words. True gives a bare --name, and None or False gives nothing."""
    words = []
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return words


def relay_messages(process: "subprocess.Popen[str]") -> None:
    """Prints the program's messages until it ends. A notebook shows only what passes through `sys.stderr`."""
    for line in process.stderr or ():
        print(line, end="", file=sys.stderr, flush=True)
    process.wait()


def wait_passing_on_interrupts(process: "subprocess.Popen[str]") -> None:
    """Ctrl-C goes to the program, and is raised here once that has saved and ended."""
    interrupt = None
    while process.returncode is None:
        try:
            relay_messages(process)
        except KeyboardInterrupt as caught:
            interrupt = caught
            process.send_signal(signal.SIGINT)
    if interrupt:
        raise interrupt


def call(command: str, words: Iterable[str]) -> dict[str, Any]:
    """Returns what the command prints with `--json`, or raises the error that its exit code stands for."""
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
        wait_passing_on_interrupts(process)
        printed.seek(0)
        result: dict[str, Any] = json.loads(printed.read() or "{}")

    if result and "error" not in result:
        return result
    kinds = {kind.exit_code: kind for kind in (InputError, DivergedError, StoppedError)}
    kind = kinds.get(process.returncode, LockstepError)
    raise kind(result.get("error", f"it ended with {process.returncode}"))
