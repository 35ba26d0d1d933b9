"""What the person watching sees."""

import os
import pty
import re
import subprocess
import termios

from program import DEADLINE, command, records, run, summary

FIGURES = r"step 30/30  epoch 3\.0  loss [\d.]+  lr \S+  \d+ samples/s  0s left"


def test_plain_lines_once_for_all_ranks(tmp_path, full):
    done = run("train", full, "--out", tmp_path, "--ranks", 2)
    opening = [line.split()[0] for line in done.stderr.splitlines() if not line.startswith("note")]
    assert opening[:6] == ["data", "split", "model", "device", "steps", "run"]
    assert "120 train, 21 val, 9 test" in done.stderr
    assert f"{summary(tmp_path)['parameters']:,} parameters" in done.stderr
    assert re.search(FIGURES, done.stderr)
    assert (done.stdout, "\x1b" in done.stderr) == ("", False)


def test_a_bar_on_a_terminal(tmp_path, full):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    job = subprocess.Popen(command("train", full, "--out", tmp_path), stderr=terminal)
    shown = b""
    while b"best.safetensors" not in shown:
        shown += os.read(screen, 4096)
    assert job.wait(DEADLINE) == 0
    assert re.search(f"█+ {FIGURES}", shown.decode())


def test_a_timed_save(tmp_path, full):
    run("train", full, {"checkpoint": {"every": "0.001 seconds", "keep": "all"}}, "--out", tmp_path, "--ranks", 2)
    assert len(list(tmp_path.glob("checkpoints/*"))) > len(records(tmp_path, "val"))
