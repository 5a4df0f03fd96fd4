"""The commands that make and measure bundles."""

import json
import os
from argparse import Namespace
from typing import TYPE_CHECKING

from edgesift_tools.cli.grammar import (
    POSITIONALS,
    Commands,
    add_certificate,
    add_columns,
    add_command,
    add_json,
    add_targets,
    add_teacher,
    add_training,
    given_options,
    take_options,
)
from edgesift_tools.cli.process import json_text, unwind_on_termination
from edgesift_tools.options import MAX_DROP, Columns, TeacherOptions
from edgesift_tools.report.summary import aligned_lines, quantization_summary, size_text, summary

if TYPE_CHECKING:
    from edgesift_tools.report.figures import Report


def add_commands(commands: Commands) -> None:
    demo = add_command(
        commands, "demo", _demo, "Build, serve and run a cascade on handwritten digits, with no download."
    )
    demo.add_argument("--out", metavar="DIR", help="keep the data and the bundle in this new folder")

    build = add_command(commands, "build", _build, "Distil, quantize and certify a filter, and write a bundle.", "data")
    build.add_argument("--out", required=True, metavar="BUNDLE", help="the new folder to write")
    add_targets(build)
    add_certificate(build)
    build.add_argument("--max-size", metavar="SIZE", help="the limit for each filter file, such as 64KB")
    add_training(build)
    build.add_argument("--encoder", metavar="NAME", help="the pretrained encoder of the cloud model")
    build.add_argument("--tune", dest="tune_minutes", type=float, metavar="MINUTES", help="search for a better recipe")
    build.add_argument("--teacher", metavar="MODEL", help="an ONNX file, or a Hugging Face classifier's name or folder")
    build.add_argument(
        "--quantize-teacher", action="store_true", help="serve it in INT8, if that is faster and as right"
    )
    build.add_argument("--spark", metavar="MASTER", help="run the cloud model's passes on this Spark cluster")
    add_teacher(build)
    add_columns(build)
    add_json(build)

    quantize = add_command(
        commands,
        "quantize",
        _quantize,
        "Quantize a float ONNX model to INT8; with targets, certify it as a filter.",
        "model",
    )
    quantize.add_argument("--data", required=True, help=POSITIONALS["data"])
    quantize.add_argument("--out", required=True, metavar="DIR", help="the new folder to write")
    quantize.add_argument(
        "--max-drop", type=float, metavar="POINTS", help=f"the accuracy to lose; default: {MAX_DROP:g}"
    )
    for add in (add_targets, add_certificate, add_teacher, add_columns, add_json):
        add(quantize)

    certify = add_command(
        commands, "certify", _certify, "Write a new bundle whose threshold is set on other data.", "bundle", "data"
    )
    certify.add_argument("--out", required=True, metavar="NEW", help="the new folder to write")
    add_certificate(certify)
    add_columns(certify)
    add_json(certify)

    evaluate = add_command(
        commands, "eval", _evaluate, "Measure a bundle on rows that it has not seen.", "bundle", "data"
    )
    add_columns(evaluate)
    add_json(evaluate)

    add_json(add_command(commands, "inspect", _inspect, "Check a bundle's files, and say what it is.", "bundle"))


def _demo(arguments: Namespace) -> None:
    from edgesift_tools.demo import demo

    print(demo(**given_options(arguments)))


def _build(arguments: Namespace) -> None:
    from edgesift_tools.build import build

    unwind_on_termination()
    given = given_options(arguments)
    report = build(columns=take_options(given, Columns), teacher_options=take_options(given, TeacherOptions), **given)
    _show(report, arguments)


def _quantize(arguments: Namespace) -> None:
    from edgesift_tools.quantize import quantize

    unwind_on_termination()
    given = given_options(arguments)
    result = quantize(
        columns=take_options(given, Columns), teacher_options=take_options(given, TeacherOptions), **given
    )
    print(json_text(result) if arguments.json else quantization_summary(result))


def _certify(arguments: Namespace) -> None:
    from edgesift_tools.certify import certify

    unwind_on_termination()
    given = given_options(arguments)
    _show(certify(columns=take_options(given, Columns), **given), arguments)


def _evaluate(arguments: Namespace) -> None:
    from edgesift_tools.evaluate import evaluate

    given = given_options(arguments)
    _show(evaluate(columns=take_options(given, Columns), **given), arguments)


def _inspect(arguments: Namespace) -> None:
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


def _show(report: "Report", arguments: Namespace) -> None:
    print(json_text(report) if arguments.json else summary(report))
    if "out" in arguments and not arguments.json:
        print(*aligned_lines({"report": os.path.join(arguments.out, "report.html")}))  # noqa: PTH118
