"""Each subcommand: a call of one function, and the printing of what it returns."""

import dataclasses
import json
import os
import signal
import sys
import threading
from argparse import Namespace
from typing import TYPE_CHECKING, Any, TypeVar

from edgesift_tools.options import Columns, TeacherOptions
from edgesift_tools.report.summary import aligned_lines, quantization_summary, size_text, summary

if TYPE_CHECKING:
    from edgesift_tools.report.figures import Report

T = TypeVar("T", Columns, TeacherOptions)


def demo(arguments: Namespace) -> None:
    from edgesift_tools.demo import demo

    print(demo(**_given(arguments)))


def build(arguments: Namespace) -> None:
    from edgesift_tools.build import build

    _unwind_on_termination()
    given = _given(arguments)
    report = build(columns=_take(given, Columns), teacher_options=_take(given, TeacherOptions), **given)
    _show(report, arguments)


def quantize(arguments: Namespace) -> None:
    from edgesift_tools.quantize import quantize

    _unwind_on_termination()
    given = _given(arguments)
    result = quantize(columns=_take(given, Columns), teacher_options=_take(given, TeacherOptions), **given)
    print(_json(result) if arguments.json else quantization_summary(result))


def certify(arguments: Namespace) -> None:
    from edgesift_tools.certify import certify

    _unwind_on_termination()
    given = _given(arguments)
    _show(certify(columns=_take(given, Columns), **given), arguments)


def evaluate(arguments: Namespace) -> None:
    from edgesift_tools.evaluate import evaluate

    given = _given(arguments)
    _show(evaluate(columns=_take(given, Columns), **given), arguments)


def inspect(arguments: Namespace) -> None:
    from edgesift_proto.errors import listing
    from edgesift_tools.inspection import inspect

    facts = inspect(arguments.bundle)
    if arguments.json:
        print(json.dumps(facts, indent=1))
        return
    lines = {"kind": facts["kind"], "targets": listing(facts["targets"], 20)}
    if "verdict" in facts:
        lines |= {"certified recall": facts["verdict"], "threshold": f"{facts['threshold']:g}"}
    if cloud := facts.get("cloud"):
        lines |= {"cloud model": f"{cloud['origin']} ({cloud['fingerprint']})", "classes": listing(cloud["labels"], 20)}
    lines |= {name: size_text(size) for name, size in facts["files"].items()}
    print(f"{facts['name']} ({facts['id']})", *aligned_lines(lines), sep="\n")


def serve(arguments: Namespace) -> None:
    import onnxruntime  # noqa: F401  (so that its absence names the extra)

    from edgesift_cloud import Server

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with Server(**_given(arguments)) as server:
        print(f"Serving {server.name} on {server.address}", file=sys.stderr, flush=True)
        stop.wait()


def run(arguments: Namespace) -> int:
    from edgesift_tools.run import run

    unanswered = 0
    for fields in run(token=os.environ.get("EDGESIFT_TOKEN"), **_given(arguments)):
        unanswered += fields["status"] in ("failed", "queued")
        if arguments.json:
            print(json.dumps(fields), flush=True)
            continue
        score = "" if fields["score"] is None else f"{fields['score']:7.2f}"
        answer = fields["label"] and f"{fields['label']} {fields['confidence']:.0%}" + " (unsure)" * fields["unsure"]
        print(
            f"{fields['status']:<9} {score:>7}  {fields['key']}  {answer or fields['error'] or ''}".rstrip(), flush=True
        )
    return int(unanswered > 0)


def _given(arguments: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name not in ("command", "function", "json")}


def _take(given: dict[str, Any], options: type[T]) -> T:
    return options(
        **{field.name: given.pop(field.name) for field in dataclasses.fields(options) if field.name in given}
    )


def _json(value: object) -> str:
    import msgspec

    return json.dumps(msgspec.to_builtins(value))


def _show(report: "Report", arguments: Namespace) -> None:
    print(_json(report) if arguments.json else summary(report))
    if "out" in arguments and not arguments.json:
        print(*aligned_lines({"report": os.path.join(arguments.out, "report.html")}))  # noqa: PTH118


def _unwind_on_termination() -> None:
    """So that a build which is told to stop removes its draft folder."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
