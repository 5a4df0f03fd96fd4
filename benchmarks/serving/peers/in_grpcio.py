"""The most that grpcio allows: a server tuned as edgesift's is, which parses nothing and runs no model."""

import asyncio
import gc
import sys

import grpc
import uvloop


async def answer(_request, _context):
    return b"a fixed answer"


async def serve():
    methods = {"ModelInfer": grpc.unary_unary_rpc_method_handler(answer)}
    handler = grpc.method_handlers_generic_handler("inference.GRPCInferenceService", methods)
    servers = [grpc.aio.server(handlers=[handler]) for _ in range(16)]
    for server in servers:
        server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
        await server.start()
    await asyncio.Event().wait()


gc.set_threshold(20_000)
uvloop.run(serve())
