"""What the commands' options share. Those that are not given are left out, so that the functions' defaults hold."""

import argparse
import dataclasses
from argparse import Namespace
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from edgesift_tools.options import EVENT_RATE, RECALL, Columns, TeacherOptions

Commands: TypeAlias = "argparse._SubParsersAction[Any]"
T = TypeVar("T", Columns, TeacherOptions)

POSITIONALS = {
    "data": "a folder, a video, or a CSV, TSV, JSON Lines, Parquet, .npy or .npz file",
    "model": "an ONNX file",
    "bundle": "a folder that `edgesift build` wrote",
}


def add_command(
    commands: Commands,
    name: str,
    function: Callable[[Namespace], int | None],
    summary: str,
    *positionals: str,
    extra: str = "tools",
) -> argparse.ArgumentParser:
    """`extra` is the one to suggest where `function` misses a module."""
    each: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=summary, argument_default=argparse.SUPPRESS
    )
    each.set_defaults(function=function, extra=extra)
    for positional in positionals:
        each.add_argument(positional, metavar=positional.upper(), help=POSITIONALS[positional])
    return each


def given_options(arguments: Namespace) -> dict[str, Any]:
    return {
        name: value for name, value in vars(arguments).items() if name not in ("command", "function", "extra", "json")
    }


def take_options(given: dict[str, Any], options: type[T]) -> T:
    return options(
        **{field.name: given.pop(field.name) for field in dataclasses.fields(options) if field.name in given}
    )


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def _picture_size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    return int(width), int(height or width)


def add_json(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", default=False, help="print JSON alone")


def add_targets(command: argparse.ArgumentParser, *, or_background: bool = True) -> None:
    command.add_argument(
        "--targets", type=_names, action="extend", metavar="A,B", help="the classes worth a cloud call"
    )
    command.add_argument(
        "--target", dest="targets", action="append", metavar="NAME", help="one of them; may hold commas"
    )
    if or_background:
        command.add_argument("--background", type=_names, action="extend", metavar="X,Y", help="or: those that are not")


def add_certificate(command: argparse.ArgumentParser) -> None:
    command.add_argument("--recall", type=float, metavar="R", help=f"the recall to certify; default: {RECALL}")
    command.add_argument("--uncertified", action="store_true", help="go on where the data cannot certify it")
    command.add_argument(
        "--event-rate", type=float, metavar="R", help=f"the field's share of targets; default: {EVENT_RATE}"
    )


def add_training(command: argparse.ArgumentParser) -> None:
    command.add_argument("--negatives", metavar="DIR", help="more background material, unlabelled")
    command.add_argument("--steps", type=int, metavar="N", help="the filter's training steps")
    command.add_argument("--seed", type=int, metavar="N", help="default: 0")


def add_teacher(command: argparse.ArgumentParser) -> None:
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


def add_columns(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading DATA")
    for role in ("path", "text", "label", "key", "group", "time", "split"):
        group.add_argument(f"--{role}-column", dest=role, metavar="NAME", help=f"default: {role}")
    group.add_argument("--group-pattern", metavar="REGEX", help="finds each file's group in its name")
    group.add_argument("--drop-column", dest="drop", action="append", metavar="NAME", help="leave a column out")
    group.add_argument(
        "--keep-column", dest="keep", action="append", metavar="NAME", help="use one that tells the label"
    )
    group.add_argument("--ignore-labels", action="store_true", help="go by the cloud model's answers")
