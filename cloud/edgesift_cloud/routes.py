"""The table of a server's methods, and what happens around every call of one, by gRPC or by HTTP."""

import functools
import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FileDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from grpc import StatusCode

from edgesift_cloud.access import Access
from edgesift_cloud.calls import CallError
from edgesift_cloud.logs import log, log_fault
from edgesift_cloud.metrics import Metrics

_SECONDS_BETWEEN_LOGS = 10


@dataclass(frozen=True)
class Method:
    name: str  # "package.Service/Method"
    function: Callable[..., Any]
    request_type: type[Message]
    takes_stream: bool
    gives_stream: bool
    public: bool
    # May refuse a call before anything is spent on it: on its caller's token, or on its request.
    check: Callable[[], None]
    count_success: Callable[[], None]


class Routes:
    def __init__(self, access: Access, metrics: Metrics) -> None:
        self.access, self._calls = access, functools.cache(metrics.calls.labels)
        self.methods: dict[str, Method] = {}
        # The services as reflection shows them.
        self.services: set[str] = set()
        self.pool = descriptor_pool.DescriptorPool()
        # Calls that a stopping server waits for. Those that wait for a caller's next message are not among them.
        self.busy = 0
        self.stopping = False
        self._refusals: Counter[StatusCode] = Counter()
        self._next_log: dict[StatusCode, float] = {}

    def add(
        self,
        service: ServiceDescriptor,
        servicer: object,
        package: str = "",
        public: Collection[str] = (),
        checks: Mapping[str, Callable[[], None]] = {},
    ) -> None:
        """`package` replaces the service's own on the wire. `public` methods need no authentication."""
        full_name = self.show(service, package)
        for each in service.methods:
            name = f"{full_name}/{each.name}"
            self.methods[name] = Method(
                name,
                getattr(servicer, each.name),
                message_factory.GetMessageClass(each.input_type),
                each.client_streaming,
                each.server_streaming,
                each.name in public,
                checks.get(each.name, lambda: None),
                self._calls(name, "OK").inc,
            )

    def show(self, service: ServiceDescriptor, package: str = "") -> str:
        """Lists a service for reflection, and gives its name there."""
        self._add_file(service.file, package)
        self.services.add(name := f"{package or service.file.package}.{service.name}")
        return name

    def failed(self, method: Method, error: Exception) -> CallError:
        """Counts and logs a call's failure, and gives what the caller is told."""
        if not isinstance(error, CallError):
            log_fault("call failed", error, method=method.name)
            error = CallError(StatusCode.INTERNAL, "the server failed; its log has the cause")
        self._calls(method.name, error.code.name).inc()
        self._refusals[error.code] += 1
        if time.monotonic() >= self._next_log.get(error.code, 0):
            self._next_log[error.code] = time.monotonic() + _SECONDS_BETWEEN_LOGS
            log(
                "refused",
                logging.WARNING,
                method=method.name,
                code=error.code.name,
                calls=self._refusals.pop(error.code),
            )
        return error

    def _add_file(self, file: FileDescriptor, package: str = "") -> None:
        for dependency in file.dependencies:
            self._add_file(dependency)
        shown = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        if package:
            shown.package = package
            _rename(shown, f".{file.package}.", f".{package}.")
        self.pool.AddSerializedFile(shown.SerializeToString())


def _rename(part: Message, old: str, new: str) -> None:
    """Changes the package in every reference to a type."""
    for field, value in part.ListFields():
        if field.name in ("type_name", "input_type", "output_type"):
            setattr(part, field.name, value.replace(old, new))
        elif field.name in ("message_type", "nested_type", "field", "service", "method"):
            for each in value:
                _rename(each, old, new)
