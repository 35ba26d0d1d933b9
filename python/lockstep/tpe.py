"""Asks Optuna's TPE for a sweep's next point. lockstep keeps the history, and maps quantiles to values."""

import json
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "running": TrialState.RUNNING}
Space = dict[str, BaseDistribution]


def distribution_of(choices: int) -> BaseDistribution:
    """A number is drawn as its quantile, which must be below 1."""
    return CategoricalDistribution(range(choices)) if choices else FloatDistribution(0, 1 - 1e-12)


def as_optuna_trial(past: dict[str, Any], space: Space, shape: list[int]) -> FrozenTrial | None:
    """None for a trial that TPE can learn nothing from, such as one that failed."""
    state = STATES.get(past["status"])
    value = past["value"]
    if state is None or (value is None and state != TrialState.RUNNING):
        return None

    axes = zip(space, past["point"], shape, strict=True)
    return optuna.trial.create_trial(
        state=state,
        value=value if state == TrialState.COMPLETE else None,
        params={name: int(quantile * choices) if choices else quantile for name, quantile, choices in axes},
        distributions=space,
        intermediate_values={past["evaluations"]: value} if state == TrialState.PRUNED else {},
    )


def suggest(shape: list[int], history: list[dict[str, Any]], seed: int) -> list[float]:
    """The next point, as one quantile per key.

    `shape` has each key's number of choices, or 0 for a number. In `history`, higher values are better.
    """
    space = {str(axis): distribution_of(choices) for axis, choices in enumerate(shape)}
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    for past in sorted(history, key=lambda past: past["number"]):
        trial = as_optuna_trial(past, space, shape)
        if trial is not None:
            study.add_trial(trial)

    # A choice becomes the quantile in the middle of its share.
    chosen = study.ask(space).params
    axes = zip(space, shape, strict=True)
    return [(chosen[name] + 0.5) / choices if choices else chosen[name] for name, choices in axes]


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print(json.dumps(suggest(**json.loads(input()))))
