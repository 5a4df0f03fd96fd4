"""The command that writes a filter for other platforms."""

from argparse import Namespace

from edgesift_tools.cli.grammar import Commands, add_command, given_options


def add_commands(commands: Commands) -> None:
    export = add_command(commands, "export", _export, "Write the filter for apps or for microcontrollers.", "bundle")
    export.add_argument(
        "--for", dest="platform", required=True, choices=("mobile", "mcu"), help="mobile also serves web and C++ apps"
    )
    export.add_argument("--out", required=True, metavar="DIR", help="the folder to write")


def _export(arguments: Namespace) -> None:
    from edgesift_tools.export import export

    if arguments.platform == "mcu":
        arguments.extra = "mcu"
    print(export(**given_options(arguments)).summary())
