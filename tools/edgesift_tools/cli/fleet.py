"""The commands that watch a fleet, mend its filter and ship the new one."""

import argparse
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgesift_proto.errors import EdgesiftError
from edgesift_tools.cli.grammar import (
    Commands,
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
from edgesift_tools.options import MONITORED, REGISTRY, SILENT_AFTER, Columns, TeacherOptions, parse_duration
from edgesift_tools.report.summary import summary

if TYPE_CHECKING:
    from edgesift_cloud import Extension

_ALARM = 3
_OUTCOMES = {
    "challenger": "Promoted",
    "champion": "The champion stays, certified anew for the new cloud model",
    None: "Nothing is written",
}
_STORE = "an SQLite file, or a postgresql:// URL"
_REGISTRY = "a folder, or the URI of MLflow"


def add_fleet_options(serve: argparse.ArgumentParser) -> None:
    group = serve.add_argument_group("a fleet")
    group.add_argument("--store", help=f"record each event in {_STORE}")
    group.add_argument("--keep-samples", action="store_true", help="record the samples too, for `edgesift retrain`")
    group.add_argument("--keep-for", metavar="TIME", help="delete what is older, such as 30d")
    group.add_argument("--registry", help=f"serve what is published in {_REGISTRY}")


def take_extensions(given: dict[str, Any]) -> list["Extension"]:
    extensions: list[Extension] = []
    if "registry" in given:
        from edgesift_cloud.fleet.distributor import Distributor

        extensions.append(Distributor(given.pop("registry")))
    if "store" in given:
        from edgesift_cloud.fleet.recorder import Recorder

        keep_for = parse_duration(given.pop("keep_for")) if "keep_for" in given else None
        extensions.append(
            Recorder(given.pop("store"), keep_samples=given.pop("keep_samples", False), keep_for=keep_for)
        )
    elif "keep_samples" in given or "keep_for" in given:
        raise EdgesiftError("--keep-samples and --keep-for need --store")
    return extensions


def add_commands(commands: Commands) -> None:
    monitor = add_command(commands, "monitor", _monitor, "Say how a fleet's filters are doing.", extra="monitor")
    monitor.add_argument("--store", required=True, help=_STORE)
    monitor.add_argument("--last", metavar="TIME", help=f"the time to look back; default: {MONITORED}")
    monitor.add_argument("--silent-after", metavar="TIME", help=f"for a device; default: {SILENT_AFTER}")
    monitor.add_argument("--recall", type=float, metavar="R", help="the alarm's level; default: the certified one")
    monitor.add_argument("--html", metavar="FILE", help="also draw a page")
    monitor.add_argument("--strict", action="store_true", help=f"exit with {_ALARM} on a warning too")
    monitor.add_argument("--port", type=int, help="keep running, and serve the page and /metrics")
    monitor.add_argument("--host", help="default: 127.0.0.1")
    add_json(monitor)

    about = "Train a challenger on kept samples, and write it if it is better."
    retrain = add_command(commands, "retrain", _retrain, about, "bundle")
    retrain.add_argument("--data", required=True, help="what the bundle was built from")
    retrain.add_argument("--store", help=_STORE)
    retrain.add_argument("--out", required=True, metavar="NEW", help="the new folder to write")
    retrain.add_argument("--last", metavar="TIME", help="use no older sample than this, such as 30d")
    retrain.add_argument("--judge-last", metavar="TIME", help="the time whose samples judge; default: a day or more")
    retrain.add_argument("--recall", type=float, metavar="R", help="default: the bundle's")
    retrain.add_argument("--teacher", metavar="MODEL", help="a new cloud model: a bundle, or as for `build`")
    retrain.add_argument("--label-map", metavar="FILE", help="JSON from old classes to new ones")
    add_targets(retrain, or_background=False)
    for add in (add_training, add_teacher, add_columns, add_json):
        add(retrain)

    forget = add_command(commands, "forget", _forget, "Delete recorded events by age or by device.", extra="cloud")
    forget.add_argument("--store", required=True, help=_STORE)
    forget.add_argument("--older-than", metavar="TIME", help="such as 30d")
    forget.add_argument("--device", metavar="NAME")

    publish = add_command(commands, "publish", _release, "Put a bundle in a registry.", "bundle", extra="cloud")
    publish.add_argument("--rollout", type=float, metavar="PERCENT", help="offer it to these devices; default: all")
    promote = add_command(commands, "promote", _release, "Offer the filter of a rollout to all devices.", extra="cloud")
    rollback = add_command(commands, "rollback", _release, "End a rollout, or go back one release.", extra="cloud")
    for each in (promote, rollback):
        each.add_argument("name", metavar="NAME", nargs="?", default=None, help="the model, if there are several")
    for each in (publish, promote, rollback):
        each.add_argument("--registry", default=REGISTRY, help=f"{_REGISTRY}; default: {REGISTRY}")
        add_json(each)


def _monitor(arguments: Namespace) -> int:
    from edgesift_tools.monitor import monitor
    from edgesift_tools.monitor.showing import page, text

    given = given_options(arguments)
    html, strict = given.pop("html", None), given.pop("strict", False)
    if "port" in given:
        from edgesift_tools.monitor.serving import serve_monitor

        unwind_on_termination()
        serve_monitor(**given)
        return 0
    if "host" in given:
        raise EdgesiftError("--host needs --port")
    fleet = monitor(**given)
    if html:
        Path(html).write_text(page(fleet), encoding="utf-8")
    print(json_text(fleet) if arguments.json else text(fleet))
    return _ALARM if fleet.alarms or (strict and fleet.warnings) else 0


def _retrain(arguments: Namespace) -> int:
    from edgesift_tools.retrain import retrain

    unwind_on_termination()
    given = given_options(arguments)
    result = retrain(columns=take_options(given, Columns), teacher_options=take_options(given, TeacherOptions), **given)
    if arguments.json:
        print(json_text(result))
    else:
        print(
            f"{_OUTCOMES[result.written]}: {result.reason}.",
            *([summary(result.report)] if result.report else []),
            sep="\n",
        )
    return 0 if result.written else _ALARM


def _forget(arguments: Namespace) -> None:
    from edgesift_cloud.fleet.store import Store

    given = given_options(arguments)
    seconds = parse_duration(given["older_than"]) if "older_than" in given else None
    with Store(arguments.store) as store:
        print(f"Deleted {store.forget(older_than=seconds, device=given.get('device')):,} events")


def _release(arguments: Namespace) -> None:
    from edgesift_cloud.fleet import releasing

    release = getattr(releasing, arguments.command)(**given_options(arguments))
    print(json_text(release) if arguments.json else release.sentence())
