"""A sweep's trials as Ray Tune sees them. Every node needs lockstep, the data and the sweep at the same paths."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

Fields = dict[str, Any]
DONE, CRASHED, BAD_INPUT, DIVERGED, STOPPED = 0, 1, 2, 3, 75  # The program's exit codes.
SECONDS_TO_STOP = 120
POLLS_PER_STEP = 20
SECONDS_PER_POLL = 0.05


class Rank:
    """One lockstep process. It saves and stops when its input ends, so also if this actor dies."""

    def place(self) -> tuple[str, str, int]:
        """Its node, its address and a free port."""
        address = ray.util.get_node_ip_address()
        with socket.create_server((address, 0)) as probe:
            return ray.get_runtime_context().get_node_id(), address, probe.getsockname()[1]

    def start(self, trial: Fields, variables: Fields) -> None:
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        self.printed = tempfile.TemporaryFile("w+")  # noqa: SIM115
        with Path(trial["log"]).open("a") as log:
            self.process = subprocess.Popen(
                trial["words"],
                stdin=subprocess.PIPE,
                stdout=self.printed,
                stderr=log,
                text=True,
                env=environment,
                cwd=trial["directory"],
            )

    def ending(self, stop: bool) -> tuple[int, str] | None:
        """Its exit code and what it printed; None while it runs. With `stop`, it is first made to end."""
        if not stop and self.process.poll() is None:
            return None

        try:
            self.process.communicate(timeout=SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return STOPPED, ""

        code = self.process.returncode
        if code < 0:  # A signal ended it, which shells report as 128 plus its number.
            code = 128 - code
        self.printed.seek(0)
        return code, self.printed.read()


def create_rank(group: object, bundle: int, resources: Fields) -> Any:  # noqa: ANN401
    """A `Rank` actor in one bundle of a trial's placement group."""
    strategy = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(group, bundle)
    actor = ray.remote(Rank).options(num_cpus=resources["CPU"], num_gpus=resources["GPU"], scheduling_strategy=strategy)
    return actor.remote()


class Trial(tune.Trainable):
    """A step ends with each evaluation, or after a second. The checkpoints are the run's own, in its folder."""

    def setup(self, config: Fields) -> None:
        group = ray.util.get_current_placement_group()
        self.ranks = [create_rank(group, bundle, config["resources"]) for bundle in range(group.bundle_count)]
        self.start_ranks(config)

        self.scores: Fields = {}
        self.offset = 0  # How many bytes of metrics.jsonl have been read.

    def start_ranks(self, config: Fields) -> None:
        """Gives each rank the variables that torchrun would."""
        places = ray.get([rank.place.remote() for rank in self.ranks])
        nodes = [node for node, _, _ in places]
        _, first_address, first_port = places[0]
        shared = {
            "WORLD_SIZE": len(nodes),
            "MASTER_ADDR": first_address,
            "MASTER_PORT": first_port,
            "LOCKSTEP_PYTHON": config["python"],
        }

        starts = []
        for number, (rank, node) in enumerate(zip(self.ranks, nodes, strict=True)):
            own = {"RANK": number, "LOCAL_RANK": nodes[:number].count(node), "LOCAL_WORLD_SIZE": nodes.count(node)}
            starts.append(rank.start.remote(config, shared | own))
        ray.get(starts)

    def read_new_scores(self) -> bool:
        """Returns whether the run has validated since the last call."""
        log = Path(self.config["folder"], "metrics.jsonl")
        if not log.exists():
            return False

        with log.open("rb") as file:
            file.seek(self.offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self.offset += sum(map(len, lines))

        records = [json.loads(line) for line in lines if line.startswith(b'{"step"') and b'"split":"val"' in line]
        if records:
            self.scores = {key: value for record in records for key, value in record.items()}
        return bool(records)

    def endings(self, *, stop: bool) -> list[Any]:
        return list(ray.get([rank.ending.remote(stop) for rank in self.ranks]))

    def step(self) -> Fields:
        for _ in range(POLLS_PER_STEP):
            if any(self.endings(stop=False)):
                return self.scores | self.finish()
            if self.read_new_scores():
                break
            time.sleep(SECONDS_PER_POLL)
        return dict(self.scores)

    def finish(self) -> Fields:
        """Stops the remaining ranks, and returns the trial's result."""
        endings = self.endings(stop=True)
        self.ranks = []

        # A failure counts before a stop, which the other ranks may only have made because of it.
        code = max((code for code, _ in endings), key=lambda code: (code not in (DONE, STOPPED), code))
        printed = next((printed for _, printed in endings if printed), "")
        if code not in (DONE, BAD_INPUT, DIVERGED, STOPPED):  # Tune retries a trial that raises.
            raise RuntimeError(json.loads(printed).get("error") if printed else f"a rank exited with {code}")
        return {"done": True, "exit_code": code, "printed": printed}

    def cleanup(self) -> None:
        self.endings(stop=True)


def count_room(resources: Fields) -> float:
    """How many ranks with these resources the cluster can hold at once."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    needed = {kind: amount for kind, amount in resources.items() if amount}
    return float(sum(min(node.get(kind, 0) // amount for kind, amount in needed.items()) for node in nodes))


def run(plan: Fields, ask: Callable[..., Any]) -> None:
    """Joins the cluster that RAY_ADDRESS names, or else starts one on this machine."""
    ray.init(os.environ.get("RAY_ADDRESS") or "local", include_dashboard=False)

    offered = ray.cluster_resources()
    gpus = plan["gpus"] if plan["gpus"] is not None else min(1, offered.get("GPU", 0))
    per_rank = {"CPU": plan["threads"], "GPU": gpus}
    room = count_room(per_rank)
    if room < plan["ranks"]:
        ask(refusal=f"a trial needs {plan['ranks']} times {per_rank}, and the cluster has room for {room:.0f}")

    shared = {
        "resources": per_rank,
        "directory": str(Path.cwd()),
        "python": os.environ.get("LOCKSTEP_PYTHON", "python3"),
    }

    class FromLockstep(Searcher):
        def suggest(self, trial_id: str) -> Fields | str:
            trial = ask(next=True)
            if trial is None:
                return str(Searcher.FINISHED)
            return dict(trial | shared | {"words": [*trial["words"], "--device", "cuda" if gpus else "cpu"]})

        def on_trial_complete(self, trial_id: str, result: Fields | None = None, error: bool = False) -> None:
            """Does nothing, since `EndReporter` tells lockstep."""

        def __reduce__(self) -> tuple[type, tuple[()]]:
            return dict, ()  # Tune saves its searcher, but here the journal is the state.

    class Pruner(FIFOScheduler):
        def on_trial_result(self, tune_controller: object, trial: tune.experiment.Trial, result: Fields) -> str:
            return str(self.CONTINUE if ask(collect=trial.config["trial"]) else self.STOP)

    class EndReporter(tune.Callback):
        def on_trial_complete(self, trial: tune.experiment.Trial, **_: object) -> None:
            last = trial.last_result
            ask(end=trial.config["trial"], code=last.get("exit_code", STOPPED), printed=last.get("printed", ""))

        def on_trial_error(self, trial: tune.experiment.Trial, **_: object) -> None:
            cause = str(trial.get_error()).strip().splitlines()[-1]
            ask(end=trial.config["trial"], code=CRASHED, printed=json.dumps({"error": cause}))

    tune.run(
        Trial,
        # The first bundle is the trial's own, which only watches its ranks.
        resources_per_trial=tune.PlacementGroupFactory([{}] + [per_rank] * plan["ranks"], strategy="PACK"),
        search_alg=FromLockstep(),
        scheduler=Pruner(),
        callbacks=[EndReporter()],
        num_samples=-1,
        max_concurrent_trials=plan["parallel"] or int(room // plan["ranks"]),
        max_failures=plan["retries"],
        storage_path=plan["folder"],
        name="ray",
        raise_on_failed_trial=False,
        verbose=0,
    )
