"""A server's methods as gRPC handlers.

Each is registered as if it took a stream, which is the same on the wire. That way the caller is known, and may be
refused, before its message is read.
"""

import math
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc

from edgesift_cloud.calls import Call, CallError
from edgesift_cloud.parsing import from_protobuf
from edgesift_cloud.routes import Method, Routes


class GrpcRoute(grpc.GenericRpcHandler):
    def __init__(self, routes: Routes) -> None:
        self._routes, self._access = routes, routes.access
        self._handlers: dict[str, Any] = {
            f"/{name}": grpc.stream_stream_rpc_method_handler(partial(self._streaming, method))
            if method.gives_stream
            else grpc.stream_unary_rpc_method_handler(partial(self._unary, method))
            for name, method in routes.methods.items()
        }

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        return self._handlers.get(handler_call_details.method)

    async def _unary(self, method: Method, _requests: object, context: Any) -> Any:
        self._routes.busy += 1
        try:
            call = self._admit(method, context)
            response = await method.function(await self._request(method, context), call)
            method.count_success()
            return response.SerializeToString()
        except Exception as error:
            refusal = self._refusal(method, error)
        finally:
            self._routes.busy -= 1
        return await context.abort(*refusal)

    async def _streaming(self, method: Method, _requests: object, context: Any) -> None:
        self._routes.busy += not method.takes_stream
        try:
            call = self._admit(method, context)
            async with aclosing(method.function(await self._request(method, context), call)) as responses:
                async for response in responses:
                    await context.write(response.SerializeToString())
            method.count_success()
            return
        except Exception as error:
            refusal = self._refusal(method, error)
        finally:
            self._routes.busy -= not method.takes_stream
        await context.abort(*refusal)

    async def _request(self, method: Method, context: Any) -> Any:
        if method.takes_stream:
            return self._requests(method, context)
        if (data := await context.read()) is grpc.aio.EOF:
            raise CallError(grpc.StatusCode.CANCELLED, "the call ended before its request")
        return from_protobuf(method.request_type, data)

    async def _requests(self, method: Method, context: Any) -> AsyncIterator[Any]:
        while (data := await context.read()) is not grpc.aio.EOF:
            if self._routes.stopping:
                raise CallError(grpc.StatusCode.UNAVAILABLE, "the server is stopping")
            self._admit(method, context, first=False)  # the token may have been revoked since
            yield from_protobuf(method.request_type, data)

    def _admit(self, method: Method, context: Any, first: bool = True) -> Call:
        method.check()
        remaining = context.time_remaining()
        deadline = math.inf if remaining is None else time.monotonic() + remaining
        if self._access.open or method.public:
            return Call("", deadline, "")
        authorization = next((value for key, value in context.invocation_metadata() if key == "authorization"), "")
        names = context.auth_context().get("x509_common_name") if self._access.certificates else None
        common_name = names[0].decode(errors="replace") if names else ""
        address = "" if self._access.tokens else context.peer().rpartition(":")[0]
        call = self._access.identify(authorization, common_name, address, deadline)
        if not (first and method.takes_stream):
            self._access.count_message(call)
        return call

    def _refusal(self, method: Method, error: Exception) -> tuple[grpc.StatusCode, str]:
        """Not the error itself: gRPC would keep it in a cycle, and with its frames the request."""
        if isinstance(error, grpc.aio.BaseError):
            error = CallError(grpc.StatusCode.CANCELLED, "the caller has gone")
        refusal = self._routes.failed(method, error)
        return refusal.code, str(refusal)
