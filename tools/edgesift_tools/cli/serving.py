"""The commands of a server's operator."""

import shlex
import sys
from argparse import Namespace
from pathlib import Path

from edgesift_proto import limits
from edgesift_proto.errors import EdgesiftError
from edgesift_tools.cli.fleet import add_fleet_options, take_extensions
from edgesift_tools.cli.grammar import POSITIONALS, Commands, add_command, given_options


def add_commands(commands: Commands) -> None:
    serve = add_command(commands, "serve", _serve, "Serve bundles' cloud models over gRPC.", extra="cloud")
    serve.add_argument("bundle", metavar="BUNDLE", nargs="*", default=[], help=POSITIONALS["bundle"])
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, help="default: 50051; 0 picks a free one")
    serve.add_argument("--workers", type=int, metavar="N", help="processes that share the port; default: 1")
    serve.add_argument("--threads", type=int, metavar="N", help="for a model in each; default: its share of the cores")
    serve.add_argument("--http-port", type=int, metavar="PORT", help="also take the calls as plain POSTs")
    serve.add_argument(
        "--allow-origin", dest="origins", action="append", metavar="URL", help="a site whose pages may call"
    )
    serve.add_argument("--metrics-port", type=int, metavar="PORT", help="serve /metrics and /healthz, in the clear")
    serve.add_argument("--metrics-host", metavar="HOST", help="default: 127.0.0.1")
    safety = serve.add_argument_group("security")
    safety.add_argument("--tls", nargs=2, metavar=("CERT", "KEY"), help="the server's certificate and key, as PEM")
    safety.add_argument("--tokens", metavar="FILE", help="ask each call for a token from `edgesift tokens add`")
    safety.add_argument("--client-ca", metavar="FILE", help="ask each connection for a certificate that this signed")
    safety.add_argument(
        "--rate", type=float, metavar="N", help=f"samples a second for a device; default: {limits.SAMPLES_PER_SECOND}"
    )
    safety.add_argument("--insecure", action="store_true", help="allow an address that is not loopback without these")
    add_fleet_options(serve)

    summary = "Make certificates and tokens for development."
    credentials = add_command(commands, "credentials", _credentials, summary, extra="cloud")
    credentials.add_argument("folder", metavar="DIR", help="a new folder")
    credentials.add_argument(
        "--host", dest="hosts", action="append", metavar="NAME", help="the server's name or address, besides loopback"
    )
    credentials.add_argument("--device", dest="devices", action="append", metavar="NAME", help="default: device")

    tokens = add_command(commands, "tokens", _tokens, "Add, revoke or list devices' tokens.", extra="cloud")
    tokens.add_argument("action", choices=("add", "revoke", "list"))
    tokens.add_argument("file", metavar="FILE", help="the file that `edgesift serve --tokens` reads")
    tokens.add_argument("devices", metavar="DEVICE", nargs="*", default=[], help="the devices' names")


def _serve(arguments: Namespace) -> None:
    import onnxruntime  # noqa: F401  (so that its absence names the extra)

    from edgesift_cloud import serve

    given = given_options(arguments)
    serve(extensions=take_extensions(given), **given)


def _credentials(arguments: Namespace) -> None:
    from edgesift_cloud.credentials import make_credentials

    make_credentials(**given_options(arguments))
    ca, certificate, key, tokens, devices = (
        shlex.quote(str(Path(arguments.folder, name)))
        for name in ("ca.pem", "server.pem", "server.key", "tokens.db", "devices")
    )
    print(f"edgesift serve BUNDLE --host 0.0.0.0 --tls {certificate} {key} --tokens {tokens}")
    print(f"Give each device {ca}, and its token from {devices}.", file=sys.stderr)


def _tokens(arguments: Namespace) -> None:
    from edgesift_cloud import add_tokens, list_devices, revoke_tokens

    if (arguments.action == "list") == bool(arguments.devices):
        raise EdgesiftError("`tokens add` and `tokens revoke` take devices' names, and `tokens list` takes none")
    if arguments.action == "add":
        for device, token in add_tokens(arguments.file, arguments.devices).items():
            print(device, token)
    elif arguments.action == "revoke":
        revoke_tokens(arguments.file, arguments.devices)
    else:
        for device in list_devices(arguments.file):
            print(device)
