"""Where the native program is, and what it needs in order to start."""

import importlib.util
import os
import re
import sys
from pathlib import Path

from lockstep.errors import LockstepError

PACKAGE = Path(__file__).parent
PROGRAM = PACKAGE / "bin" / "lockstep"


def torch_build(version_file: Path) -> tuple[str, str]:
    """The release, and the major release of CUDA or an empty string."""
    found = dict(re.findall(r"^(__version__|cuda)\b.*= *['\"]?([\w.]+)", version_file.read_text(), re.MULTILINE))
    return found["__version__"], found["cuda"].partition(".")[0].removeprefix("None")


def in_words(release: str, cuda: str) -> str:
    return f"torch {release} " + (f"for CUDA {cuda}" if cuda else "without CUDA")


def environment() -> dict[str, str]:
    """Refuses a torch that the program was not built against, since the loader would only name a missing symbol."""
    release, cuda = torch_build(PROGRAM.with_name("torch.txt"))
    spec = importlib.util.find_spec("torch")
    torch = Path(spec.origin).parent if spec and spec.origin else None
    found = torch_build(torch / "version.py") if torch else None
    if not torch or not found or found[0] != release or cuda not in ("", found[1]):
        raise LockstepError(
            f"this lockstep was built against {in_words(release, cuda)}, but {sys.executable} has "
            f"{in_words(*found) if found else 'no torch'}, so either install {in_words(release, cuda)} or build "
            "lockstep again from its source with `pip install .`"
        )
    variables = {**os.environ, "LOCKSTEP_PYTHON": sys.executable}  # For the parts that are written in Python.
    if torch.parent != PACKAGE.parent:  # The program looks for torch beside itself.
        libraries = (torch / "lib/libc10.so").resolve().parent  # In conda, torch's own folder holds only links.
        folders = [libraries, *torch.parent.glob("nvidia/cu*/lib"), os.environ.get("LD_LIBRARY_PATH")]
        variables["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in folders if folder)
    return variables
