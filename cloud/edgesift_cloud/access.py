"""Who may call, and how often."""

import math
import sqlite3
import time

from grpc import StatusCode

from edgesift_cloud.calls import Call, CallError
from edgesift_cloud.tokens import Tokens
from edgesift_proto import limits


class Access:
    """With `tokens`, each call needs one. With `certificates`, TLS has checked one, and it must name the device."""

    def __init__(self, tokens: Tokens | None, certificates: bool, rate: float | None) -> None:
        self.tokens, self.certificates = tokens, certificates
        # Callers with no name may be a whole fleet behind one proxy.
        self._rate = rate or (limits.SAMPLES_PER_SECOND if tokens or certificates else math.inf)
        self.open = self._rate == math.inf and not tokens and not certificates
        # For each account, the time at which it will have paid for what it has sent.
        self._paid_at: dict[str, float] = {}
        self._sweep_at = 1024

    def identify(self, authorization: str, common_name: str, address: str, deadline: float) -> Call:
        caller = self._caller(authorization, common_name)
        return Call(caller, deadline, caller or address)

    def count_message(self, call: Call) -> None:
        """Refuses an account that is over its rate, and otherwise counts one sample."""
        wait = self._paid_at.get(call.account, 0) - time.monotonic() - limits.BURST_SECONDS
        if wait > 0:
            raise CallError(
                StatusCode.RESOURCE_EXHAUSTED,
                f"this device is over its rate of {self._rate:g} samples a second; retry in {wait + 0.05:.1f} s",
            )
        self.charge(call, 1)

    def charge(self, call: Call, samples: int) -> None:
        """An account may go into debt, so that a message of any size gets through in its turn."""
        if self._rate == math.inf:
            return
        now = time.monotonic()
        self._paid_at[call.account] = max(now, self._paid_at.get(call.account, 0)) + samples / self._rate
        if len(self._paid_at) > self._sweep_at:
            self._paid_at = {account: paid for account, paid in self._paid_at.items() if paid > now}
            self._sweep_at = 2 * len(self._paid_at) + 1024

    def _caller(self, authorization: str, common_name: str) -> str:
        if self.certificates and not common_name:
            raise CallError(StatusCode.UNAUTHENTICATED, "the client certificate needs a common name, the device's")
        if not self.tokens:
            return common_name
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise CallError(StatusCode.UNAUTHENTICATED, "this server needs a token, as `authorization: Bearer TOKEN`")
        try:
            device = self.tokens.device(token.strip())
        except (OSError, sqlite3.Error) as error:
            raise CallError(StatusCode.UNAVAILABLE, "the server cannot read its file of tokens") from error
        if device is None:
            raise CallError(StatusCode.UNAUTHENTICATED, "the token is unknown, or was revoked")
        if self.certificates and device != common_name:
            raise CallError(StatusCode.UNAUTHENTICATED, "the token and the certificate name different devices")
        return device
