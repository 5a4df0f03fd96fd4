"""The `edgesift` command. Each subcommand imports what it needs only when it runs."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

from edgesift_proto.errors import EdgesiftError
from edgesift_tools.cli import batching, building, exporting, fleet, running, serving


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see `{self.prog} --help`\n")


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="edgesift", description="A tiny certified filter on the device, the full model in the cloud.")
    root.add_argument("--version", action="version", version=f"edgesift {metadata.version('edgesift')}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    for group in (building, serving, running, batching, exporting, fleet):
        group.add_commands(commands)
    return root


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    arguments = parser().parse_args(argv)
    try:
        return int(arguments.function(arguments) or 0)
    except ModuleNotFoundError as error:
        extra = arguments.extra
        message = (
            f"`{arguments.command}` needs {error.name}, which is not installed; install the extra: edgesift[{extra}]"
        )
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (EdgesiftError, OSError) as error:
        message = " ".join(str(error).split())
    except KeyboardInterrupt:
        print("\nedgesift: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    print(f"edgesift: {message}", file=sys.stderr)
    return 1
