"""Sends a run to Weights & Biases, through its SDK. What the config leaves open is left to the SDK's own variables."""

import os
import shutil
import uuid
from pathlib import Path

import wandb

from lockstep.trackers.folder import Row, RunFolder, flatten


def new_run_id(folder: RunFolder) -> str:
    given = os.environ.get("WANDB_RUN_ID")
    if not given:
        return uuid.uuid4().hex[:16]
    return f"{given}-{folder.path.name}" if folder.sweep else given


def remove_earlier_offline_runs(folder: RunFolder, directory: Path, run_id: str) -> None:
    """The offline mode cannot resume, so each launch writes the whole run again."""
    for earlier in folder.recall("wandb folders") or []:
        shutil.rmtree(directory / "wandb" / earlier, ignore_errors=True)
    for earlier in folder.path.glob(f"wandb/offline-run-*-{run_id}"):
        shutil.rmtree(earlier)


class Wandb:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        if not folder.recall("wandb"):
            folder.remember("wandb", new_run_id(folder))
        run_id = folder.recall("wandb")

        directory = Path(os.environ.get("WANDB_DIR") or folder.path).expanduser()
        offline = os.environ.get("WANDB_MODE") == "offline"
        if offline:
            remove_earlier_offline_runs(folder, directory, run_id)

        self.run = wandb.init(
            id=run_id,
            resume="allow",
            dir=str(directory),
            project=folder.track["project"] or os.environ.get("WANDB_PROJECT") or "lockstep",
            entity=folder.track["entity"],
            name=folder.name(os.environ.get("WANDB_NAME")),
            group=os.environ.get("WANDB_RUN_GROUP") or (folder.sweep.name if folder.sweep else None),
            tags=folder.track["tags"] or None,
            config=folder.config(),
            allow_val_change=True,
            settings=wandb.Settings(console="off"),
        )
        if offline:
            folder.remember("wandb folders", [Path(self.run.dir).parent.name])

        # The SDK's own step may never go back, but the test score comes last and belongs to the best step.
        self.run.define_metric("*", step_metric="step")

        # The last step that was sent of each split, since a resumed run repeats the steps after its checkpoint.
        self.last_steps: dict[str, int] = {}
        if not offline and self.run.resumed:
            self.last_steps = folder.recall("wandb steps") or {}

    def send(self, rows: list[Row]) -> None:
        for step, metrics in rows:
            split = next(iter(metrics)).split("/")[0]
            if step > self.last_steps.get(split, -1):
                self.run.log({"step": step, **metrics})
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
