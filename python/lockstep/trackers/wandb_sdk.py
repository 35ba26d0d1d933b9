"""Weights & Biases, through its SDK."""

import os
import shutil
import uuid

import wandb

from lockstep.trackers.folder import Row, RunFolder, flatten


class Wandb:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, track = folder, folder.track
        if not folder.recall("wandb"):
            folder.remember("wandb", uuid.uuid4().hex[:16])
        identity, offline = folder.recall("wandb"), os.environ.get("WANDB_MODE") == "offline"
        if offline:  # That mode cannot resume, so the whole run is written again.
            for earlier in folder.path.glob(f"wandb/offline-run-*-{identity}"):
                shutil.rmtree(earlier)
        self.run = wandb.init(
            id=identity,
            resume="allow",
            dir=str(folder.path),
            project=track["project"],
            entity=track["entity"],
            name=folder.name,
            tags=track["tags"],
            config=folder.read("run.json")["config"],
            allow_val_change=True,
            settings=wandb.Settings(console="off"),
        )
        self.run.define_metric("*", step_metric="step")  # Its own step may not go back, and the test score's does.
        # A resumed run repeats the steps since its checkpoint.
        self.last_steps: dict[str, int] = (not offline and self.run.resumed and folder.recall("wandb steps")) or {}

    def send(self, rows: list[Row]) -> None:
        for step, figures in rows:
            split = next(iter(figures)).split("/")[0]
            if step > self.last_steps.get(split, -1):
                self.run.log({"step": step, **figures})
                self.last_steps[split] = step
        self.folder.remember("wandb steps", self.last_steps)

    def finish(self) -> None:
        summary = self.folder.read("summary.json")
        self.run.summary.update({f"summary.{key}": value for key, value in flatten(summary)})
        self.run.summary.update({file.stem: wandb.Image(str(file)) for file in self.folder.pictures()})
        for file in self.folder.files():
            self.run.save(str(file), base_path=str(self.folder.path), policy="now")
        self.run.finish(exit_code=0 if summary["status"] in ("finished", "stopped") else 1)
