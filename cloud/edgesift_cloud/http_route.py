"""A server's unary methods as plain POSTs, by the Connect protocol's rules, and the page that Prometheus reads."""

import asyncio
import math
import re
import time
from collections.abc import Callable, Collection

from aiohttp import web
from google.protobuf import json_format
from grpc import StatusCode
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from edgesift_cloud.calls import Call, CallError
from edgesift_cloud.parsing import from_json, from_protobuf
from edgesift_cloud.routes import Method, Routes
from edgesift_proto import limits

_PROTOBUF, _JSON = "application/proto", "application/json"
_HTTP_STATUS = {
    StatusCode.CANCELLED: 499,
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.DEADLINE_EXCEEDED: 504,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.ABORTED: 409,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.UNAUTHENTICATED: 401,
}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": (
        "Authorization, Content-Type, Connect-Protocol-Version, Connect-Timeout-Ms, X-User-Agent"
    ),
    "Access-Control-Max-Age": "7200",
}
# Longer JSON is parsed on another thread.
_QUICK_JSON_BYTES = 16 * limits.KB
# An upload that has stalled for this long gives its memory back.
_SILENT_SECONDS = 60


class HttpRoute:
    def __init__(self, routes: Routes, origins: Collection[str]) -> None:
        self._routes, self._origins = routes, origins

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        # A page may send some requests without asking first, so an unlisted one is refused, not just kept from reading.
        origin = request.headers.get("Origin")
        if origin is not None and origin not in self._origins:
            return _error(CallError(StatusCode.PERMISSION_DENIED, "this origin is not listed; see --allow-origin"))
        response = await self._respond(request)
        if origin is not None:
            response.headers.update({"Access-Control-Allow-Origin": origin, "Vary": "Origin"})
        return response

    async def _respond(self, request: web.BaseRequest) -> web.Response:
        method = self._routes.methods.get(request.path[1:])
        if method is None or method.takes_stream or method.gives_stream:
            return web.Response(status=404, text="there is no such unary method; try /edgesift.v1.Inference/Classify\n")
        if request.method == "OPTIONS":
            return web.Response(status=204, headers=_PREFLIGHT)
        if request.method != "POST":
            return web.Response(status=405, headers={"Allow": "POST"}, text="use POST\n")
        if request.content_type not in (_PROTOBUF, _JSON):
            accepted = f"{_JSON}, {_PROTOBUF}"
            return web.Response(
                status=415, headers={"Accept-Post": accepted}, text=f"Content-Type is one of {accepted}\n"
            )
        self._routes.busy += 1
        try:
            if self._routes.stopping:
                raise CallError(StatusCode.UNAVAILABLE, "the server is stopping")
            seconds = _timeout(request)
            async with asyncio.timeout(seconds):
                body = await self._call(method, request, time.monotonic() + (math.inf if seconds is None else seconds))
        except TimeoutError:
            return _error(self._routes.failed(method, CallError(StatusCode.DEADLINE_EXCEEDED, "the deadline passed")))
        except Exception as error:
            return _error(self._routes.failed(method, error))
        finally:
            self._routes.busy -= 1
        method.count_success()
        return web.Response(body=body, content_type=request.content_type)

    async def _call(self, method: Method, request: web.BaseRequest, deadline: float) -> bytes:
        method.check()
        call = self._admit(method, request, deadline)
        data = await _body(request)
        if request.content_type == _PROTOBUF:
            return bytes((await method.function(from_protobuf(method.request_type, data), call)).SerializeToString())
        if len(data) > _QUICK_JSON_BYTES:
            message = await asyncio.to_thread(from_json, method.request_type, data)
        else:
            message = from_json(method.request_type, data)
        return json_format.MessageToJson(await method.function(message, call), indent=None).encode()

    def _admit(self, method: Method, request: web.BaseRequest, deadline: float) -> Call:
        access = self._routes.access
        if access.open or method.public:
            return Call("", deadline, "")
        subject = (request.get_extra_info("peercert") or {}).get("subject", ())
        common_name = next((value for part in subject for key, value in part if key == "commonName"), "")
        call = access.identify(request.headers.get("Authorization", ""), common_name, request.remote or "", deadline)
        access.count_message(call)
        return call


def _timeout(request: web.BaseRequest) -> float | None:
    text = request.headers.get("Connect-Timeout-Ms")
    if text is not None and not re.fullmatch(r"[0-9]{1,10}", text):
        raise CallError(StatusCode.INVALID_ARGUMENT, "Connect-Timeout-Ms must be a number of 10 digits at most")
    return None if text is None else int(text) / 1000


async def _body(request: web.BaseRequest) -> bytes:
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise CallError(StatusCode.UNIMPLEMENTED, "the only supported Content-Encoding is identity")
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:  # as curl asks
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    data = bytearray()
    while max(len(data), request.content_length or 0) <= limits.MESSAGE_BYTES:
        if request.content.at_eof():
            return bytes(data)
        async with asyncio.timeout(_SILENT_SECONDS):
            data += await request.content.readany()
    # In gRPC's words, by which clients tell this from overload.
    raise CallError(StatusCode.RESOURCE_EXHAUSTED, f"the message is larger than max ({limits.MESSAGE_BYTES} bytes)")


def _error(error: CallError) -> web.Response:
    code = "canceled" if error.code is StatusCode.CANCELLED else error.code.name.lower()
    return web.json_response({"code": code, "message": str(error)}, status=_HTTP_STATUS.get(error.code, 500))


class MonitoringRoute:
    def __init__(self, collectors: CollectorRegistry, healthy: Callable[[], bool]) -> None:
        self._collectors, self._healthy = collectors, healthy

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "/metrics":
            page = await asyncio.to_thread(generate_latest, self._collectors)  # a collector may read a database
            return web.Response(body=page, headers={"Content-Type": CONTENT_TYPE_LATEST})
        if request.path == "/healthz":
            return web.Response(text="serving\n") if self._healthy() else web.Response(status=503, text="not serving\n")
        return web.Response(status=404, text="try /metrics or /healthz\n")
