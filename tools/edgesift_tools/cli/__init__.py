"""The `edgesift` command. Each subcommand imports what it needs only when it runs."""

import os
import signal
import sys
from collections.abc import Sequence

from edgesift_proto.errors import EdgesiftError
from edgesift_tools.cli import commands
from edgesift_tools.cli.parser import parser

_EXTRA_FOR = {"serve": "cloud"}


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    arguments = parser().parse_args(argv)
    try:
        return int(getattr(commands, arguments.function)(arguments) or 0)
    except ModuleNotFoundError as error:
        extra = _EXTRA_FOR.get(arguments.command, "tools")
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
