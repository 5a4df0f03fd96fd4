"""Searches for a better recipe with Optuna, judged on rows held out of `train`."""

import time
from collections.abc import Callable

import numpy as np
import optuna
from msgspec.structs import replace

from edgesift_proto.arrays import Array
from edgesift_proto.errors import DataError, EdgesiftError
from edgesift_tools import hardware, metrics
from edgesift_tools.kinds.base import Kind
from edgesift_tools.progress import quiet, say
from edgesift_tools.student.lessons import Lessons, Recipe, Student
from edgesift_tools.student.training import Trainer

# A trial trains for a sixteenth of the steps and, if it is in the better half so far, again for a quarter.
_SHARES = (16, 4)
_SHORTEST = 20
_LEAST_HELD_OUT = 5
# Leak alone rests on a handful of held-out targets, so lower recalls count too.
_RECALLS = np.concatenate([metrics.LEAK_RECALLS, np.arange(50, 90, 4) / 100])


def tune(
    kind: Kind, lessons: Lessons, default: Recipe, minutes: float, score: Callable[[Student], Array], is_target: Array
) -> Recipe:
    """`score` gives a student's scores on the held-out rows. The default recipe is the first trial."""
    if min(is_target.sum(), (~is_target).sum()) < _LEAST_HELD_OUT:
        raise DataError(
            f"--tune needs {_LEAST_HELD_OUT} targets and as many others in the tenth of train that it holds out"
        )
    deadline = time.monotonic() + 60 * minutes
    recipes = {}

    def objective(trial: optuna.Trial) -> float:
        recipe = recipes[trial.number] = _varied(kind, default, trial) if trial.number else default
        for rung, share in enumerate(_SHARES):
            short = replace(recipe, steps=max(_SHORTEST, recipe.steps // share))
            with quiet(), hardware.seeded(recipe.seed):
                scores = score(kind.train(lessons, short, Trainer(recipe.seed)))
            badness = float(metrics.false_forward_rates(scores, is_target, _RECALLS).mean())
            say(f"Trial {trial.number + 1}, {short.steps} steps: {badness:.2%} false forwards")
            trial.report(badness, rung)
            if share != _SHARES[-1] and (trial.should_prune() or time.monotonic() > deadline):
                raise optuna.TrialPruned
        return badness

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=default.seed),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=1),
    )
    study.optimize(objective, timeout=60 * minutes, catch=EdgesiftError)  # a shape that cannot fit fails its trial
    finished = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    best = study.best_trial.number if finished else 0
    say(f"{len(finished)} of {len(study.trials)} trials ran to the end. Using trial {best + 1} (1 is the default).")
    return recipes.get(best, default)


def _varied(kind: Kind, recipe: Recipe, trial: optuna.Trial) -> Recipe:
    return replace(
        recipe,
        shape=kind.vary(recipe, trial),
        rate=trial.suggest_float("rate", recipe.rate / 3, recipe.rate * 3, log=True),
        decay=trial.suggest_float("decay", recipe.decay / 3, recipe.decay * 3, log=True),
        augment=trial.suggest_float("augment", recipe.augment / 3, recipe.augment * 1.4),
        mix=trial.suggest_float("mix", 0, 1),
    )
