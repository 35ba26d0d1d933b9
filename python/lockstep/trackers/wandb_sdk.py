"""Weights & Biases, through its SDK. What the config leaves open is left to the SDK's own variables."""

import os
import shutil
import uuid
from pathlib import Path

import wandb

from lockstep.trackers.folder import Row, RunFolder, flatten


def new_identity(folder: RunFolder) -> str:
    given = os.environ.get("WANDB_RUN_ID")
    if not given:
        return uuid.uuid4().hex[:16]
    return f"{given}-{folder.path.name}" if folder.sweep else given


class Wandb:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, track = folder, folder.track
        if not folder.recall("wandb"):
            folder.remember("wandb", new_identity(folder))
        identity, offline = folder.recall("wandb"), os.environ.get("WANDB_MODE") == "offline"

        directory = Path(os.environ.get("WANDB_DIR") or folder.path).expanduser()
        if offline:  # That mode cannot resume, so what this run wrote at its earlier launches is written again.
            for earlier in folder.recall("wandb folders") or []:
                shutil.rmtree(directory / "wandb" / earlier, ignore_errors=True)
            for earlier in folder.path.glob(f"wandb/offline-run-*-{identity}"):
                shutil.rmtree(earlier)

        self.run = wandb.init(
            id=identity,
            resume="allow",
            dir=str(directory),
            project=track["project"] or os.environ.get("WANDB_PROJECT") or "lockstep",
            entity=track["entity"],
            name=folder.name(os.environ.get("WANDB_NAME")),
            group=os.environ.get("WANDB_RUN_GROUP") or (folder.sweep.name if folder.sweep else None),
            tags=track["tags"] or None,
            config=folder.config(),
            allow_val_change=True,
            settings=wandb.Settings(console="off"),
        )
        if offline:
            folder.remember("wandb folders", [Path(self.run.dir).parent.name])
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

    def upload(self, file: Path) -> None:
        if file.suffix == ".jpg":
            self.run.summary.update({file.stem: wandb.Image(str(file))})
        else:
            self.run.save(str(file), base_path=str(self.folder.path), policy="now")

    def finish(self) -> None:
        summary = self.folder.summary()
        self.run.summary.update({f"summary.{key}": value for key, value in flatten(summary)})
        self.run.finish(exit_code=0 if summary["status"] in ("finished", "stopped") else 1)
