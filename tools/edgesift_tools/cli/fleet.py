"""The commands that watch a fleet, mend its filter and ship the new one."""

import argparse
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from edgesift_proto.errors import EdgesiftError
from edgesift_tools.cli.grammar import Commands, add_command, add_json, given_options
from edgesift_tools.cli.process import json_text
from edgesift_tools.options import REGISTRY, parse_duration

if TYPE_CHECKING:
    from edgesift_cloud import Extension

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
