"""The commands of a server's operator."""

import signal
import sys
import threading
from argparse import Namespace

from edgesift_tools.cli.grammar import Commands, add_command, given_options


def add_commands(commands: Commands) -> None:
    serve = add_command(commands, "serve", _serve, "Serve a bundle's cloud model over gRPC.", "bundle", extra="cloud")
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, help="default: 50051; 0 picks a free one")
    serve.add_argument("--insecure", action="store_true", help="allow an address that is not loopback")


def _serve(arguments: Namespace) -> None:
    import onnxruntime  # noqa: F401  (so that its absence names the extra)

    from edgesift_cloud import Server

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with Server(**given_options(arguments)) as server:
        print(f"Serving {server.name} on {server.address}", file=sys.stderr, flush=True)
        stop.wait()
