"""The command that tries a bundle on samples."""

import json
import os
from argparse import Namespace

from edgesift_tools.cli.grammar import (
    Commands,
    add_command,
    add_json,
    given_options,
)


def add_commands(commands: Commands) -> None:
    run = add_command(commands, "run", _run, "Score samples, and send the candidates to a server.", "bundle")
    run.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="files or folders; texts, or rows as JSON; - for lines of those"
    )
    run.add_argument("--server", metavar="HOST:PORT", help="without one, only the filter runs")
    run.add_argument("--runtime", help="litert, onnx or tflite-runtime; default: the fastest one installed")
    run.add_argument("--ca", metavar="FILE", help="the certificate to check the server's against")
    run.add_argument("--insecure", action="store_true", help="use no TLS for a server that is not on loopback")
    add_json(run)


def _run(arguments: Namespace) -> int:
    from edgesift_tools.run import run

    unanswered = 0
    for fields in run(token=os.environ.get("EDGESIFT_TOKEN"), **given_options(arguments)):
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
