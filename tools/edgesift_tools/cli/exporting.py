"""The command that writes a filter for other platforms."""

from edgesift_tools.cli.grammar import Commands


def add_commands(commands: Commands) -> None:
    pass
