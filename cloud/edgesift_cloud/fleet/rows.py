"""An answered request as rows of the store. A request may hold anything, and no row may fail a write."""

import json
import math
import time
import uuid
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from edgesift_cloud.fleet import tables
from edgesift_proto import limits
from edgesift_proto.bundle import digest_of
from edgesift_proto.manifests import NAME_CHARACTERS, SCORE_BINS, CloudManifest
from edgesift_proto.v1 import inference_pb2 as pb

_MOST_TALLIES = 8
_MOST_DECISIONS = 1 << 36

Row = tuple[sa.Table, dict[str, Any]]


def rows_of(
    device: str, request: pb.ClassifyRequest, response: pb.ClassifyResponse, manifest: CloudManifest, keep_samples: bool
) -> Iterator[Row]:
    common = {"received": time.time(), "model": manifest.name, "device": _name(device)}
    if device and request.filter:
        yield tables.devices, common | {"filter": _name(request.filter), "stale": int(response.stale)}
    for tally in request.tallies[:_MOST_TALLIES]:
        yield from _tally_rows(tally, common | {"filter": _name(tally.filter)})

    columns = [column.name for column in getattr(manifest.model.input, "columns", ())]
    for sample, answer in zip(request.samples, response.answers, strict=True):
        origin, prediction = sample.origin, answer.prediction if answer.HasField("prediction") else None
        event_id = _name(sample.event_id) or uuid.uuid4().hex
        event = {
            "id": event_id,
            "version": manifest.fingerprint,
            "filter": _name(origin.filter),
            "key": sample.key[: limits.KEY_CHARACTERS].replace("\0", "\ufffd"),
            "score": origin.score if origin.filter and math.isfinite(origin.score) else None,
            "audit": int(origin.audit),
            "audit_rate": origin.audit_rate if limits.LEAST_AUDIT_RATE <= origin.audit_rate <= 1 else 0.0,
            "label": prediction and prediction.label,
            "confidence": prediction and prediction.confidence,
            "target": int(prediction is not None and prediction.label in manifest.targets),
            "empty": _empty_cells(sample, columns) if columns and prediction else None,
        }
        yield tables.events, common | event
        if keep_samples and prediction:
            kind = str(sample.WhichOneof("content"))
            content = pb.Sample(fitted=sample.fitted, **{kind: getattr(sample, kind)})
            yield tables.samples, {"id": event_id, "content": content.SerializeToString()}


def _tally_rows(tally: pb.Tally, common: dict[str, Any]) -> Iterator[Row]:
    if len(tally.scores) != SCORE_BINS or max(*tally.scores, tally.forwarded, tally.rejected) > _MOST_DECISIONS:
        return
    counts = dict(zip(tables.BINS, tally.scores, strict=True), forwarded=tally.forwarded, rejected=tally.rejected)
    yield tables.tallies, common | counts | {"id": _name(tally.id)}
    promise = tally.promise
    shares = (*promise.background, *promise.targets)
    is_whole = len(promise.background) == len(promise.targets) in (0, SCORE_BINS)
    if 0 < promise.recall < 1 and is_whole and all(0 <= share <= 1 for share in shares):
        known = pb.Promise(recall=promise.recall, background=promise.background, targets=promise.targets)
        yield (
            tables.filters,
            {name: common[name] for name in ("received", "model", "filter")} | {"promise": known.SerializeToString()},
        )


def _empty_cells(sample: pb.Sample, columns: list[str]) -> str:
    cells = sample.row.cells
    return json.dumps({name: cells[name].WhichOneof("value") is None for name in columns if name in cells})


def _name(text: str) -> str:
    """As it is, or a digest where a database or a terminal could not take it."""
    return text if len(text) <= NAME_CHARACTERS and text.isprintable() else digest_of(text)
