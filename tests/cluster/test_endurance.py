"""Long runs, many kills, and a disk that is really full."""

import collections
import os
import random
import shlex
import signal
import subprocess
import time
from pathlib import Path

from images import save_folders, tiny
from launchers import finish, is_gone
from program import (
    assert_same_run,
    checkpoint_steps,
    children_of,
    command,
    start,
    train,
    wait_for_checkpoint,
    wait_until,
)

KILLS = 200


def test_soak(tmp_path, full):
    """Half of the kills come at any time from the launch on, and half soon after the launch's first checkpoint."""
    config, out = full | {"schedule.duration": "2000 steps", "checkpoint.every": "1 step"}, tmp_path / "run"
    draws, moments, began, longest = random.Random(0), collections.Counter(), time.monotonic(), 0
    for _ in range(KILLS):
        before, ranks = max(checkpoint_steps(out), default=0), draws.randint(1, 4)
        job = start("train", config | {"train.duration": "2000 steps"}, "--out", out, "--ranks", ranks, afresh=True)
        if draws.random() < 0.5:
            wait_for_checkpoint(job, out, before + 1)
            time.sleep(draws.uniform(0, 0.15))
        else:
            time.sleep(draws.uniform(0.05, 0.6 + 0.3 * ranks))
        processes = children_of(job) or [job.pid]
        os.kill(draws.choice(processes), signal.SIGKILL)
        killed = time.monotonic()
        [status], [printed] = finish([job])
        wait_until(lambda: all(map(is_gone, processes)))  # noqa: B023
        longest = max(longest, time.monotonic() - killed)
        assert status in (1, -signal.SIGKILL) and "damaged" not in printed, printed
        moment = "in training" if "\nrun " in printed else "at the start"
        moments["while saving" if any(out.glob("checkpoints/.*.partial")) and moment == "in training" else moment] += 1
    reached = checkpoint_steps(out)[-1]
    config |= {"train.duration": "2000 steps"}
    assert_same_run(train(out, config), train(tmp_path / "unbroken", config | {"checkpoint.every": "never"}))
    print(f"\n{KILLS} kills in {reached} steps and {time.monotonic() - began:.0f} s: {dict(moments)}.")
    print(f"The slowest job was gone {longest:.2f} s after its kill.")


def test_memory_and_open_files_stay_flat(tmp_path):
    config = tiny(save_folders(tmp_path / "data", 44)) | {
        "data": {"resident": False, "workers": 4},
        "train.batch_size": 4,
    }
    job = start(
        "train",
        config,
        {"train.duration": "9999 epochs", "checkpoint.every": "1 epoch"},
        "--out",
        tmp_path / "run",
        afresh=True,
    )
    # The first report opens this file for good, and comes by the clock, not at a step.
    wait_until(lambda: any(tmp_path.glob("run/tensorboard/*")))
    held = []
    begun = max(checkpoint_steps(tmp_path / "run"), default=0)
    for epochs in (20, 200):
        wait_for_checkpoint(job, tmp_path / "run", begun + 10 * epochs)
        process = Path(f"/proc/{job.pid}")
        files = min(len(list((process / "fd").iterdir())) for _ in range(200))
        held.append((int((process / "statm").read_text().split()[1]), files))
    job.kill()
    job.communicate()
    print(f"\nResident pages and open files after 20 and after 200 more epochs: {held}.")
    assert held[1][0] < 1.05 * held[0][0] and held[1][1] == held[0][1]


def test_a_disk_that_fills_up_loses_nothing(tmp_path, full, unbroken):
    def launch(duration):
        config = full | {"train.duration": duration, "checkpoint": {"every": "1 step", "keep": 1}}
        return shlex.join(command("train", config, "--ranks", 2, "--out", "disk/run"))

    script = f"""mkdir disk && mount -t tmpfs -o size=4m tmpfs disk && {launch("13 steps")} || exit
        cat /dev/zero > disk/filler
        for room in 0 8 100; do truncate -s -${{room}}K disk/filler; {launch("30 steps")} && exit 9; done
        rm disk/filler && {launch("30 steps")} && cp -r disk/run ."""
    done = subprocess.run(["unshare", "--mount", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("error: rank 0: cannot write disk/run/") == 3
    assert_same_run(tmp_path / "run", unbroken)
