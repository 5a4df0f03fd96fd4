"""What a method knows about its call, and how it fails one, whichever route the call came by."""

from dataclasses import dataclass

import grpc

from edgesift_proto.errors import EdgesiftError


@dataclass(slots=True)
class Call:
    # The device that the token or the client certificate names. Empty where the server asks for neither.
    caller: str
    # On the clock of `time.monotonic`; infinite where the caller set none.
    deadline: float
    # Whose rate the call counts against: the caller, or else the address that it came from.
    account: str


class CallError(EdgesiftError):
    """Ends a call with a status. Devices give a sample up on `INVALID_ARGUMENT`, and retry on any other."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code
