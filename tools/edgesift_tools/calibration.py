"""Turns scores into probabilities, using rows that nothing was fitted to."""

import numpy as np
import scipy
from scipy import special

from edgesift_proto.arrays import Array
from edgesift_proto.manifests import SCORE_BINS, Baseline, Calibration, score_bin


def filter_calibration(scores: Array, is_target: Array, event_rate: float) -> Calibration:
    """Platt scaling, moved from these rows' share of targets to `event_rate`."""
    targets, others = int(is_target.sum()), int((~is_target).sum())
    wanted = np.where(is_target, (targets + 1) / (targets + 2), 1 / (others + 2))

    def loss(line: Array) -> float:
        logits = line[0] * scores + line[1]
        # The faint pull towards the score itself decides where there are too few rows to.
        return float((np.logaddexp(0, logits) - wanted * logits).sum() + 0.1 * np.square(line - (1, 0)).sum())

    slope, intercept = scipy.optimize.minimize(loss, (1.0, 0.0), bounds=((1e-3, None), (None, None))).x
    shift = special.logit(event_rate) - np.log((targets + 1) / (others + 1))
    return Calibration(round(float(slope), 4), round(float(intercept + shift), 4), event_rate)


def baseline(scores: Array, is_target: Array) -> Baseline:
    def shares(chosen: Array) -> tuple[float, ...]:
        counts = np.bincount(np.array(list(map(score_bin, chosen)), int), minlength=SCORE_BINS)
        return tuple((counts / max(1, len(chosen))).round(4).tolist())

    return Baseline(shares(scores[~is_target]), shares(scores[is_target]))


def at_event_rate(calibration: Calibration, event_rate: float) -> Calibration:
    shift = float(special.logit(event_rate) - special.logit(calibration.event_rate))
    return Calibration(calibration.slope, round(calibration.intercept + shift, 4), event_rate)


def temperature(logits: Array, truth: Array) -> float:
    """What to divide a model's logits by. `truth` holds class numbers."""
    count, classes = logits.shape
    if not count:
        return 1.0
    # As in Platt scaling, one more row might be wrong. Otherwise a model with no error here would become certain.
    wanted = np.eye(classes)[truth] * (1 - 1 / (count + 1)) + 1 / (count + 1) / classes

    def loss(log_temperature: float) -> float:
        return float(-(wanted * special.log_softmax(logits / np.exp(log_temperature), axis=1)).sum())

    return round(float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-3, 3), method="bounded").x)), 3)
