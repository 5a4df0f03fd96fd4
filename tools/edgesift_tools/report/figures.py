"""Measures a bundle on rows, and gathers the figures that `report.json`, the page and the summary all show."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from edgesift_edge.features import featurizer
from edgesift_edge.runtimes import Runtime
from edgesift_proto.arrays import Array
from edgesift_proto.manifests import Certificate
from edgesift_tools import metrics
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.export.runtimes import stored_runtimes
from edgesift_tools.kinds import KINDS
from edgesift_tools.opened import OpenedBundle
from edgesift_tools.report.runtimes import Agreement, RuntimeFigures, mobile_figures, runtime_figures
from edgesift_tools.scoring import all_runtimes, cloud_answers, filter_scores
from edgesift_tools.threshold import Truth

Rows = Literal["test", "val"]

_WORTHLESS_BELOW = 0.2
_CURVE_RECALLS = np.arange(500, 1001, 5) / 1000
_MOST_CONFUSED_CLASSES = 16
_WORST = 8
STOPPED, OTHERS = "(filtered)", "(others)"


@dataclass(frozen=True)
class Share:
    name: str
    forwarded: int
    targets: int


@dataclass(frozen=True)
class Scorer:
    name: str
    leak: float
    false_forwards_at_95: float
    # Pairs of recall and false-forward rate.
    curve: list[tuple[float, float]]


@dataclass(frozen=True)
class Mistake:
    row: int
    key: str
    label: str
    score: float


@dataclass(frozen=True)
class CloudFigures:
    """A target is `found` when its answer is its label. `confusion` is the cascade's: labels down, answers across."""

    origin: str
    accuracy: float | None
    found_alone: float | None
    found_in_cascade: float | None
    false_answers_alone: float | None
    false_answers_in_cascade: float | None
    bytes_per_call: float | None
    confusion: dict[str, dict[str, int]]


@dataclass(frozen=True, kw_only=True)
class Report:
    """Measured on `rows`: "test", or "val" where there is no test row. What these rows cannot show is None."""

    name: str
    id: str
    kind: str
    targets: tuple[str, ...]
    verdict: str
    certified: bool
    certificate: Certificate
    threshold: float
    rows: Rows
    against: Truth
    target_rows: int
    background_rows: int
    unreadable: tuple[str, ...]
    recall: float | None
    recall_interval: tuple[float, float] | None
    false_forward_rate: float | None
    leak: float | None
    event_rate: float
    calls_saved: float | None
    cloud: CloudFigures | None
    scorers: list[Scorer]
    histogram: dict[str, list[float]]
    by_class: list[Share]
    worst_groups: list[Share]
    worst_misses: list[Mistake]
    worst_false_forwards: list[Mistake]
    runtimes: list[RuntimeFigures]
    mobile: list[Agreement]
    column_importance: dict[str, float]
    unused_columns: list[str]


def measure(bundle: OpenedBundle, data: Dataset, float_filter: Runtime | None = None) -> Dataset:
    """Adds a column for each runtime's score, `score`, `forward`, and the cloud's `answer` and `bytes`."""
    spec, features = bundle.device.input, bundle.device.features
    runtimes = all_runtimes(bundle.device_folder) | ({"float": float_filter} if float_filter else {})
    mobile = stored_runtimes(bundle.mobile_folder, spec, features) if bundle.mobile_folder else None
    scores = filter_scores(data, spec, featurizer(spec, features), runtimes, "Measuring the filter", mobile)
    data = data.with_columns(**scores, score=scores.iloc[:, 0], forward=scores.iloc[:, 0] >= bundle.device.threshold)
    return data.with_columns(**cloud_answers(data, bundle.teacher, bundle.device.targets)) if bundle.teacher else data


def report_of(bundle: OpenedBundle, measured: Dataset, part: Rows, against: Truth) -> Report:
    manifest, rows = bundle.device, measured.rows
    targets, others = rows[rows.target], rows[~rows.target]
    recall, false_forwards = _mean(targets.forward), _mean(others.forward)
    event_rate = manifest.calibration.event_rate
    saved = (
        None
        if false_forwards is None
        else metrics.calls_saved(1 if recall is None else recall, false_forwards, event_rate)
    )
    names = {
        "score": "INT8 filter",
        "float": "Float filter",
        "heuristic": f"Linear model on {KINDS[measured.kind].plain_features_name}",
    }
    scorers = [
        _scorer(name, rows[column].to_numpy(), rows.target.to_numpy())
        for column, name in names.items()
        if column in rows and len(targets) and len(others)
    ]
    edges = np.histogram_bin_edges(np.append(rows.score, manifest.threshold), 40)
    groups = [each for each in _shares(targets[targets.group != ""], "group") if each.forwarded < each.targets]
    return Report(
        name=manifest.name,
        id=manifest.id,
        kind=measured.kind,
        targets=manifest.targets,
        verdict=_verdict(manifest.certificate, saved, event_rate),
        certified=manifest.certificate.certified,
        certificate=manifest.certificate,
        threshold=manifest.threshold,
        rows=part,
        against=against,
        target_rows=len(targets),
        background_rows=len(others),
        unreadable=measured.broken,
        recall=recall,
        recall_interval=metrics.interval(int(targets.forward.sum()), len(targets)) if len(targets) else None,
        false_forward_rate=false_forwards,
        leak=scorers[0].leak if scorers else None,
        event_rate=event_rate,
        calls_saved=saved,
        cloud=_cloud_figures(bundle.cloud.origin, rows, bundle.cloud.model.labels) if bundle.cloud else None,
        scorers=scorers,
        histogram={
            "edges": edges.tolist(),
            "targets": np.histogram(targets.score, edges)[0].tolist(),
            "background": np.histogram(others.score, edges)[0].tolist(),
        },
        by_class=_shares(targets, "label"),
        worst_groups=sorted(groups, key=lambda each: (each.forwarded / each.targets, -each.targets))[:_WORST],
        worst_misses=_mistakes(targets[~targets.forward].nsmallest(_WORST, "score")),
        worst_false_forwards=_mistakes(others[others.forward].nlargest(_WORST, "score")),
        runtimes=runtime_figures(bundle.device_folder, manifest, rows),
        mobile=mobile_figures(bundle.mobile_folder, manifest, rows) if bundle.mobile_folder else [],
        column_importance=manifest.recipe.get("column_importance", {}),
        unused_columns=manifest.recipe.get("unused_columns", []),
    )


def _verdict(certificate: Certificate, saved: float | None, event_rate: float) -> str:
    keeps = (
        f"keeps at least {certificate.recall * 100:g}% of events, with {certificate.confidence:.0%} confidence"
        if certificate.certified
        else "is UNCERTIFIED, so it may lose any share of events"
    )
    if saved is None:
        return f"This filter {keeps}."
    if saved < _WORTHLESS_BELOW:
        return (
            f"This filter saves nothing worth having: it forwards {1 - saved:.0%} of all samples, and only so {keeps}."
        )
    return f"This filter {keeps}, and saves {saved:.1%} of cloud calls at a {event_rate * 100:g}% event rate."


def _mean(values: pd.Series) -> float | None:
    return float(values.mean()) if values.notna().any() else None


def _scorer(name: str, scores: Array, is_target: Array) -> Scorer:
    rates = metrics.false_forward_rates(scores, is_target, _CURVE_RECALLS)
    at_95 = float(metrics.false_forward_rates(scores, is_target, np.array([0.95]))[0])
    curve = list(zip(_CURVE_RECALLS.tolist(), rates.round(6).tolist(), strict=True))
    return Scorer(name, metrics.leak(scores, is_target), at_95, curve)


def _shares(targets: pd.DataFrame, column: str) -> list[Share]:
    counts = targets.groupby(column).forward.agg(["sum", "size"])
    return [Share(str(name), int(forwarded), int(size)) for name, forwarded, size in counts.itertuples()]


def _mistakes(rows: pd.DataFrame) -> list[Mistake]:
    return [
        Mistake(int(at), key, label, float(score))
        for at, key, label, score in rows[["key", "label", "score"]].itertuples()
    ]


def _cloud_figures(origin: str, rows: pd.DataFrame, classes: tuple[str, ...]) -> CloudFigures:
    right, target = rows.answer == rows.label, rows.target
    alarm = rows.answer.isin(rows.label[target].unique())
    ranked = pd.concat([rows.label[target].value_counts(), rows.label[~target].value_counts()])
    shown = list(ranked.index[:_MOST_CONFUSED_CLASSES])
    down = rows.label.where(rows.label.isin(shown), OTHERS)
    across = rows.answer.where(rows.answer.isin(shown), OTHERS).where(rows.forward, STOPPED)
    table = pd.crosstab(down, across).reindex(
        index=[*shown, *[OTHERS] * bool((down == OTHERS).any())],
        columns=[*shown, *[OTHERS] * bool((across == OTHERS).any()), STOPPED],
        fill_value=0,
    )
    return CloudFigures(
        origin=origin,
        accuracy=_mean(right[rows.label.isin(classes)]),
        found_alone=_mean(right[target]),
        found_in_cascade=_mean((right & rows.forward)[target]),
        false_answers_alone=_mean(alarm[~target]),
        false_answers_in_cascade=_mean((alarm & rows.forward)[~target]),
        bytes_per_call=_mean(rows["bytes"]),
        confusion={
            str(label): {str(each): int(count) for each, count in row.items()} for label, row in table.iterrows()
        },
    )
