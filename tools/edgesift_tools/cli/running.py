"""The command that tries a bundle on samples."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace

from edgesift_tools.cli.grammar import (
    Commands,
    add_command,
    add_json,
    given_options,
)


def add_commands(commands: Commands) -> None:
    run = add_command(commands, "run", _run, "Score samples, and send the candidates to a server.", "bundle")
    run.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="files or folders; texts, or rows as JSON; - for lines of those, or PCM",
    )
    run.add_argument("--server", metavar="HOST:PORT", help="without one, only the filter runs")
    run.add_argument("--runtime", help="litert, onnx or tflite-runtime; default: the fastest one installed")
    run.add_argument("--ca", metavar="FILE", help="the certificate to check the server's against")
    run.add_argument("--insecure", action="store_true", help="use no TLS for a server that is not on loopback")
    run.add_argument("--sample-rate", type=int, metavar="HZ", help="of raw 16-bit PCM on standard input")
    run.add_argument("--channels", type=int, metavar="N", help="of that PCM; default: 1")
    add_events(run)
    add_json(run)


def add_events(command: ArgumentParser) -> None:
    command.add_argument("--events", action="store_true", help="cut short clips into events too")
    command.add_argument("--whole", dest="events", action="store_false", help="score a long recording as one sample")


def _run(arguments: Namespace) -> int:
    from edgesift_tools.run import run

    lines = unanswered = 0
    for fields in run(token=os.environ.get("EDGESIFT_TOKEN"), **given_options(arguments)):
        lines += 1
        unanswered += fields["status"] in ("failed", "queued")
        if arguments.json:
            print(json.dumps(fields), flush=True)
            continue
        score = "" if fields["score"] is None else f"{fields['score']:7.2f}"
        answer = fields["label"] and f"{fields['label']} {fields['confidence']:.0%}" + " (unsure)" * fields["unsure"]
        name = (
            fields["key"]
            if fields["start"] is None
            else f"{fields['key']} {_clock(fields['start'])}-{_clock(fields['end'])}"
        )
        print(f"{fields['status']:<9} {score:>7}  {name}  {answer or fields['error'] or ''}".rstrip(), flush=True)
    if not lines:
        print("No events.", file=sys.stderr)
    return int(unanswered > 0)


def _clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(100 * seconds), 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{hundredths / 100:05.2f}"
