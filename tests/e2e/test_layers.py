"""Each folder of src/ includes only from the layers below it, as docs/architecture.md lists them."""

import re

from program import REPOSITORY

SOURCE = REPOSITORY / "src"


def layer_of(path):
    """Each task is a layer of its own."""
    parts = path.split("/")
    return "/".join(parts[:2]) if parts[0] == "tasks" and len(parts) > 2 else parts[0]


def test_includes_point_down_the_table_of_layers():
    table = (REPOSITORY / "docs/architecture.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
    rows = [re.findall(r"`(\w+)`", row.split("|")[1]) for row in table.splitlines() if row.startswith("| `")]
    depth = {name: number for number, names in enumerate(rows) for name in names}
    assert set(depth) == {folder.name for folder in SOURCE.iterdir() if folder.is_dir()}

    upward = []
    for file in (path for path in SOURCE.rglob("*") if path.suffix in (".h", ".cpp", ".cu", ".cuh")):
        own = layer_of(str(file.relative_to(SOURCE)))
        for header in re.findall(r'^#include "(\w+/.*)"', file.read_text(), re.MULTILINE):
            used = layer_of(header)
            is_registry = own == "tasks" and used.startswith("tasks/")
            if used != own and not is_registry and depth[used.split("/")[0]] <= depth[own.split("/")[0]]:
                upward.append(f"{file.relative_to(SOURCE)} includes {header}")
    assert upward == []
