"""The command line's grammar. Options that are not given are left out, so that the functions' defaults hold."""

import argparse
from importlib import metadata
from typing import NoReturn

from edgesift_tools.options import EVENT_RATE, MAX_DROP, RECALL


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see `{self.prog} --help`\n")


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="edgesift", description="A tiny certified filter on the device, the full model in the cloud.")
    root.add_argument("--version", action="version", version=f"edgesift {metadata.version('edgesift')}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *positionals: str, function: str | None = None) -> argparse.ArgumentParser:
        each = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        each.set_defaults(function=function or name)
        for positional in positionals:
            each.add_argument(positional, metavar=positional.upper(), help=_POSITIONALS[positional])
        return each

    demo = command("demo", "Build, serve and run a cascade on handwritten digits, with no download.")
    demo.add_argument("--out", metavar="DIR", help="keep the data and the bundle in this new folder")

    build = command("build", "Distil, quantize and certify a filter, and write a bundle.", "data")
    build.add_argument("--out", required=True, metavar="BUNDLE", help="the new folder to write")
    _add_targets(build)
    _add_certificate(build)
    build.add_argument("--max-size", metavar="SIZE", help="the limit for each filter file, such as 64KB")
    build.add_argument("--negatives", metavar="DIR", help="more background material, unlabelled")
    build.add_argument("--encoder", metavar="NAME", help="the pretrained encoder of the cloud model")
    build.add_argument("--tune", dest="tune_minutes", type=float, metavar="MINUTES", help="search for a better recipe")
    build.add_argument("--steps", type=int, metavar="N", help="the filter's training steps")
    build.add_argument("--seed", type=int, metavar="N", help="default: 0")
    build.add_argument("--teacher", metavar="MODEL", help="an ONNX file, or a Hugging Face classifier's name or folder")
    build.add_argument(
        "--quantize-teacher", action="store_true", help="serve it in INT8, if that is faster and as right"
    )
    _add_teacher(build)
    _add_columns(build)
    _add_json(build)

    quantize = command(
        "quantize", "Quantize a float ONNX model to INT8; with targets, certify it as a filter.", "model"
    )
    quantize.add_argument("--data", required=True, help=_POSITIONALS["data"])
    quantize.add_argument("--out", required=True, metavar="DIR", help="the new folder to write")
    quantize.add_argument(
        "--max-drop", type=float, metavar="POINTS", help=f"the accuracy to lose; default: {MAX_DROP:g}"
    )
    for add in (_add_targets, _add_certificate, _add_teacher, _add_columns, _add_json):
        add(quantize)

    certify = command("certify", "Write a new bundle whose threshold is set on other data.", "bundle", "data")
    certify.add_argument("--out", required=True, metavar="NEW", help="the new folder to write")
    _add_certificate(certify)
    _add_columns(certify)
    _add_json(certify)

    evaluate = command("eval", "Measure a bundle on rows that it has not seen.", "bundle", "data", function="evaluate")
    _add_columns(evaluate)
    _add_json(evaluate)

    _add_json(command("inspect", "Check a bundle's files, and say what it is.", "bundle"))

    serve = command("serve", "Serve a bundle's cloud model over gRPC.", "bundle")
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, help="default: 50051; 0 picks a free one")
    serve.add_argument("--insecure", action="store_true", help="allow an address that is not loopback")

    run = command("run", "Score samples, and send the candidates to a server.", "bundle")
    run.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="files or folders; texts, or rows as JSON; - for lines of those"
    )
    run.add_argument("--server", metavar="HOST:PORT", help="without one, only the filter runs")
    run.add_argument("--runtime", help="litert, onnx or tflite-runtime; default: the fastest one installed")
    run.add_argument("--ca", metavar="FILE", help="the certificate to check the server's against")
    run.add_argument("--insecure", action="store_true", help="use no TLS for a server that is not on loopback")
    _add_json(run)
    return root


_POSITIONALS = {
    "data": "a folder, a video, or a CSV, TSV, JSON Lines, Parquet, .npy or .npz file",
    "model": "an ONNX file",
    "bundle": "a folder that `edgesift build` wrote",
}


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def _picture_size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    return int(width), int(height or width)


def _add_json(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", default=False, help="print JSON alone")


def _add_targets(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--targets", type=_names, action="extend", metavar="A,B", help="the classes worth a cloud call"
    )
    command.add_argument(
        "--target", dest="targets", action="append", metavar="NAME", help="one of them; may hold commas"
    )
    command.add_argument("--background", type=_names, action="extend", metavar="X,Y", help="or: those that are not")


def _add_certificate(command: argparse.ArgumentParser) -> None:
    command.add_argument("--recall", type=float, metavar="R", help=f"the recall to certify; default: {RECALL}")
    command.add_argument("--uncertified", action="store_true", help="go on where the data cannot certify it")
    command.add_argument(
        "--event-rate", type=float, metavar="R", help=f"the field's share of targets; default: {EVENT_RATE}"
    )


def _add_teacher(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("your own model")
    group.add_argument("--labels", metavar="FILE", help="its classes in order: one a line, or JSON")
    group.add_argument("--multilabel", action="store_true", help="each output is a yes or no of its own")
    group.add_argument(
        "--size", type=_picture_size, metavar="WxH", help="the picture size, if the model leaves it open"
    )
    group.add_argument("--crop", type=float, metavar="SHARE", help="crop the centre, such as 0.875; default: stretch")
    group.add_argument("--mean", type=_numbers, metavar="R,G,B", help="subtracted from pixels that run from 0 to 1")
    group.add_argument("--std", type=_numbers, metavar="R,G,B", help="what they are then divided by")
    group.add_argument("--layout", choices=("nchw", "nhwc"), help="if the input's shape leaves it open")
    group.add_argument("--channel-order", choices=("rgb", "bgr", "gray"), help="default: rgb, or gray for one channel")
    group.add_argument("--sample-rate", type=int, metavar="HZ", help="the rate of the waveform that it takes")


def _add_columns(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading DATA")
    for role in ("path", "text", "label", "key", "group", "time", "split"):
        group.add_argument(f"--{role}-column", dest=role, metavar="NAME", help=f"default: {role}")
    group.add_argument("--group-pattern", metavar="REGEX", help="finds each file's group in its name")
    group.add_argument("--drop-column", dest="drop", action="append", metavar="NAME", help="leave a column out")
    group.add_argument(
        "--keep-column", dest="keep", action="append", metavar="NAME", help="use one that tells the label"
    )
    group.add_argument("--ignore-labels", action="store_true", help="go by the cloud model's answers")
