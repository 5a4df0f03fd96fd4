import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from edgesift_proto.errors import DataError
from edgesift_tools import calibration, metrics
from edgesift_tools.certificate import best_recall, recall_bound, targets_needed
from edgesift_tools.threshold import operating_point

TRIALS = 1000
# 5%, and two standard errors of a simulation of this size.
ALLOWED = 0.05 + 2 * np.sqrt(0.05 * 0.95 / TRIALS)
SPEAKERS = [15, 15, 15, 14, 12, *[5] * 5, *[4] * 6, *[3] * 5, *[2] * 7, *[1] * 4]


def simulate(sizes, correlation, *, tell_groups=True):
    """The shares of trials that certify 95%, and that do so falsely. Scores are standard normal."""
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    certified = false = 0
    for _ in range(TRIALS):
        shared, own = random.standard_normal(len(sizes))[groups], random.standard_normal(len(groups))
        bound = recall_bound(
            correlation**0.5 * shared + (1 - correlation) ** 0.5 * own, 0.95, groups if tell_groups else None
        )
        certified += bound.lower_bound >= 0.95
        false += bound.lower_bound >= 0.95 and special.ndtr(-bound.threshold) < 0.95
    return certified / TRIALS, false / TRIALS


@pytest.mark.parametrize("count", [59, 153, 1000])
def test_the_bound_holds_for_independent_scores(count):
    certified, false = simulate([1] * count, 0, tell_groups=False)
    assert certified == 1
    assert 0.025 < false <= ALLOWED


@pytest.mark.parametrize(
    ("sizes", "correlation"),
    [(SPEAKERS, 0), (SPEAKERS, 0.3), ([10] * 60, 0.5), ([5] * 200, 0.9), ([100] * 20, 0.2), ([300] * 5, 0.1)],
)
def test_the_bound_holds_for_grouped_scores(sizes, correlation):
    certified, false = simulate(sizes, correlation)
    assert certified > 0.8
    assert false <= ALLOWED


def test_the_bound_would_fail_if_groups_were_ignored():
    assert simulate([100] * 20, 0.2, tell_groups=False)[1] > 0.2


@given(st.integers(59, 3000))
def test_the_threshold_is_the_binomial_order_statistic(count):
    misses = int(recall_bound(np.arange(count), 0.95).threshold)
    assert stats.binom.cdf(misses, count, 0.05) <= 0.05 < stats.binom.cdf(misses + 1, count, 0.05)


def test_how_many_targets_are_needed():
    assert [targets_needed(0.95), targets_needed(0.99), targets_needed(0.95, misses=1)] == [59, 299, 93]
    assert best_recall(58) < 0.95 < best_recall(59)


def test_ties_are_forwarded_together():
    scores = pd.DataFrame({"a": [0.0] * 30 + [1.0] * 170})
    point = operating_point(scores, None, 0.125, 0.95, "labels", must_certify=True)
    assert -0.125 < point.threshold < 0
    assert point.certificate.misses == 0


def test_the_gap_between_runtimes_is_left_under_the_lowest():
    scores = pd.DataFrame({"a": np.arange(59.0), "b": np.arange(59.0) - 0.25})
    point = operating_point(scores, None, 0.125, 0.95, "labels", must_certify=True)
    assert (point.certificate.margin_steps, point.threshold) == (2, -0.25 - 0.25 - 0.0625)


def test_a_few_alike_groups_certify_nothing():
    groups = pd.Series(np.repeat(list("abcd"), 50))
    scores = pd.DataFrame({"a": np.repeat([1.0, 3, 5, 7], 50)})
    with pytest.raises(DataError, match="worth 4 independent"):
        operating_point(scores, groups, 0.125, 0.95, "labels", must_certify=True)
    assert (
        "UNCERTIFIED"
        in operating_point(scores, groups, 0.125, 0.95, "labels", must_certify=False).certificate.sentence()
    )


def test_leak_counts_tied_background_as_forwarded():
    scores, is_target = np.array([*range(1, 102), 2, 2, 0, 0.0]), np.arange(105) < 101
    assert metrics.false_forward_rates(scores, is_target, np.array([0.99, 0.9])).tolist() == [0.5, 0]


def test_probabilities_are_corrected_to_the_event_rate():
    random = np.random.default_rng(0)
    is_target = random.random(20_000) < 0.3
    found = calibration.filter_calibration(random.standard_normal(20_000) + 2 * is_target, is_target, event_rate=0.01)
    assert (found.slope, found.intercept) == pytest.approx((2, special.logit(0.01) - 2), abs=0.1)


def test_an_overconfident_model_is_cooled():
    random = np.random.default_rng(0)
    logits = 2 * random.standard_normal((5000, 4))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert calibration.temperature(3 * logits, truth) == pytest.approx(3, rel=0.06)
