"""The command that runs the cascade over an archive."""

from argparse import Namespace

from edgesift_tools.cli.grammar import Commands, add_command, add_json, given_options, take_options
from edgesift_tools.cli.process import json_text, unwind_on_termination
from edgesift_tools.cli.running import add_events
from edgesift_tools.options import Columns


def add_commands(commands: Commands) -> None:
    batch = add_command(
        commands, "batch", _batch, "Run the cascade over an archive, here or on Spark.", "bundle", "data"
    )
    batch.add_argument("--out", required=True, metavar="RESULTS", help="the new .parquet or .csv file to write")
    batch.add_argument("--workers", type=int, metavar="N", help="local processes; default: one for each core")
    batch.add_argument("--spark", metavar="MASTER", help="run on this Spark cluster")
    add_events(batch)
    add_json(batch)
    group = batch.add_argument_group("reading DATA")
    for role in ("path", "text", "key"):
        group.add_argument(f"--{role}-column", dest=role, metavar="NAME", help=f"default: {role}")
    group.add_argument("--drop-column", dest="drop", action="append", metavar="NAME", help="do not pass this through")
    group.add_argument("--keep-column", dest="keep", action="append", metavar="NAME", help="pass only these through")


def _batch(arguments: Namespace) -> int:
    from edgesift_tools.batch import batch

    unwind_on_termination()
    given = given_options(arguments)
    summary = batch(columns=take_options(given, Columns), **given)
    print(json_text(summary) if arguments.json else summary)
    return int(summary.failed >= summary.rows > 0)
