"""Asks Optuna's TPE for a sweep's next point. lockstep keeps the history, and maps quantiles to values."""

import json
from typing import Any

import optuna
from optuna.trial import TrialState


def suggest(shape: list[int], history: list[dict[str, Any]], seed: int) -> list[float]:
    """`shape` has each key's number of choices, or 0 for a number. Higher values are better."""
    space = {
        str(axis): optuna.distributions.CategoricalDistribution(range(size))
        if size
        else optuna.distributions.FloatDistribution(0, 1 - 1e-12)
        for axis, size in enumerate(shape)
    }
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    states = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "running": TrialState.RUNNING}
    for past in sorted(history, key=lambda past: past["number"]):
        state, value = states.get(past["status"]), past["value"]
        if state is None or (value is None and state != TrialState.RUNNING):
            continue
        point = zip(space, past["point"], shape, strict=True)
        trial = optuna.trial.create_trial(
            state=state,
            value=value if state == TrialState.COMPLETE else None,
            params={name: int(quantile * size) if size else quantile for name, quantile, size in point},
            distributions=space,
            intermediate_values={past["evaluations"]: value} if state == TrialState.PRUNED else {},
        )
        study.add_trial(trial)
    chosen = study.ask(space).params
    return [(chosen[name] + 0.5) / size if size else chosen[name] for name, size in zip(space, shape, strict=True)]


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print(json.dumps(suggest(**json.loads(input()))))
