"""The server's certificate, in the two forms that gRPC and HTTP need."""

import ssl
from pathlib import Path

import grpc

from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import EdgesiftError


class Tls:
    """With `client_ca`, every connection needs a certificate that it has signed."""

    def __init__(self, certificate: PathLike, key: PathLike, client_ca: PathLike | None) -> None:
        self.for_http = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            pair = Path(key).read_bytes(), Path(certificate).read_bytes()
            roots = None if client_ca is None else Path(client_ca).read_bytes()
            fault = f"{certificate} and {key} are not a PEM certificate and its key, with no password"
            self.for_http.load_cert_chain(certificate, key, password="")
            if client_ca is not None:
                fault = f"{client_ca} is not a PEM certificate"
                self.for_http.load_verify_locations(client_ca)
                self.for_http.verify_mode = ssl.CERT_REQUIRED
        except ssl.SSLError as error:
            raise EdgesiftError(fault) from error
        except OSError as error:
            raise EdgesiftError(f"cannot read {error.filename or key}: {error.strerror}") from error
        self.for_grpc = grpc.ssl_server_credentials([pair], roots, require_client_auth=roots is not None)
