"""Certificates and tokens for development, from an authority made on the spot."""

import ipaddress
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from edgesift_cloud.tokens import add_tokens, checked_names
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import EdgesiftError

_DAYS = 365
_AUTHORITY = "edgesift development CA"


def make_credentials(folder: PathLike, hosts: Sequence[str] = (), devices: Sequence[str] = ("device",)) -> None:
    """Writes `ca.pem`, `server.pem`, `server.key`, `tokens.db`, and `devices/NAME.token`, `.pem` and `.key`.

    The server's certificate is for `hosts` and loopback. The authority's key is not kept, so it signs nothing else.
    """
    folder, devices = Path(folder), checked_names(devices)
    names = [_host(host) for host in dict.fromkeys([*hosts, "localhost", "127.0.0.1", "::1"])]
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EdgesiftError(f"{folder} is not empty, and credentials are never overwritten; name a new folder")
    (folder / "devices").mkdir(parents=True)

    authority = ec.generate_private_key(ec.SECP256R1())
    signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    (folder / "ca.pem").write_bytes(_certificate(_AUTHORITY, authority, authority, [signs_only]))
    for_server = [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), x509.SubjectAlternativeName(names)]
    _issue(folder / "server", "edgesift server", authority, for_server)
    for device, token in add_tokens(folder / "tokens.db", devices).items():
        _write_secret(folder / "devices" / f"{device}.token", token.encode())
        _issue(
            folder / "devices" / device, device, authority, [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])]
        )


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        if not host or not host.isascii() or set(host) & set(":/, "):
            raise EdgesiftError(f"a host is one ASCII name or address, with no scheme or port, not {host!r}") from None
        return x509.DNSName(host)


def _issue(stem: Path, name: str, authority: ec.EllipticCurvePrivateKey, uses: Sequence[x509.ExtensionType]) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    Path(f"{stem}.pem").write_bytes(_certificate(name, key, authority, uses))
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    _write_secret(Path(f"{stem}.key"), pem)


def _certificate(
    name: str,
    key: ec.EllipticCurvePrivateKey,
    authority: ec.EllipticCurvePrivateKey,
    uses: Sequence[x509.ExtensionType],
) -> bytes:
    now = datetime.now(UTC)
    draft = (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _AUTHORITY)]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=_DAYS))
        .add_extension(x509.BasicConstraints(ca=key is authority, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), critical=False)
    )
    for use in uses:
        draft = draft.add_extension(use, critical=False)
    return draft.sign(authority, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _write_secret(path: Path, secret: bytes) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(secret)
