"""Finds the torch of the environment that lockstep is being installed into, even from an isolated build."""

import importlib.util
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PRINT_TORCH = "import importlib.util as u; s = u.find_spec('torch'); print(s and s.origin or '')"


@dataclass(frozen=True)
class Torch:
    folder: Path
    release: str  # Without a suffix such as +cpu.
    cuda: str  # Such as 13.0, or empty.

    @staticmethod
    def read(folder: Path) -> "Torch":
        """Reads the release from its file, because importing torch takes seconds."""
        text = (folder / "version.py").read_text()
        found = dict(re.findall(r"^(__version__|cuda)\b.*= *['\"]([\w.]+)", text, re.MULTILINE))
        return Torch(folder, found["__version__"], found.get("cuda", ""))


@dataclass(frozen=True)
class Installer:
    """The process of pip or uv. They tell a build nothing about its destination, and change its variables."""

    command: list[str]
    variables: dict[str, str]
    folder: Path

    @staticmethod
    def of_this_build() -> "Installer":
        process = Path(f"/proc/{os.getppid()}")
        try:
            command, settings = (os.fsdecode((process / name).read_bytes()) for name in ("cmdline", "environ"))
            variables = dict(setting.split("=", 1) for setting in settings.split("\0") if "=" in setting)
            return Installer(command.split("\0"), variables, (process / "cwd").readlink())
        except OSError:
            return Installer([sys.executable], dict(os.environ), Path.cwd())

    def ask(self, *command: str) -> str:
        """Runs a command as the installer would. Returns the last line that it prints, or nothing if it fails."""
        done = subprocess.run(command, env=self.variables, cwd=self.folder, capture_output=True, text=True)
        return done.stdout.rstrip("\n").rpartition("\n")[2] if done.returncode == 0 else ""

    def python(self) -> str:
        """The Python that it installs for. pip runs on that one, and uv is asked to make its choice again."""
        program, *arguments = self.command
        if Path(program).name == "uv":
            return self.ask(program, "python", "find", *choice_of_python(arguments, self.variables)) or sys.executable
        return program if Path(program).name.startswith("python") else sys.executable


def choice_of_python(arguments: list[str], variables: dict[str, str]) -> list[str]:
    """Turns the arguments of a uv command into those that make `uv python find` choose the same environment."""
    choice = ["--system"] if "--system" in arguments else []
    if "pip" in arguments:
        choice += ["--no-project", "--no-config"]  # `uv pip` ignores projects and .python-version.
    if named := re.search(r"\0(?:--python[=\0]|-p[=\0]?)([^\0]+)", "\0".join(["", *arguments])):
        choice.append(named[1])
    elif variables.get("UV_PYTHON"):
        choice.append(variables["UV_PYTHON"])
    return choice


def find_torch() -> Torch | None:
    """The torch that this build can import, or else the one that isolation hides from it."""
    if (spec := importlib.util.find_spec("torch")) and spec.origin:
        return Torch.read(Path(spec.origin).parent)

    installer = Installer.of_this_build()
    origin = installer.ask(installer.python(), "-P", "-c", PRINT_TORCH)
    return Torch.read(Path(origin).parent) if origin else None
