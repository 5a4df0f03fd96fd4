"""The ways to load a server. Each gives the seconds that every answered request took, and the seconds in all."""

import asyncio
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import numpy as np
import tritonclient.grpc.aio
import uvloop

from edgesift import Client

CALLERS = 32


def h2load(server, items, seconds, *options):
    """Its report, and the seconds of each request that ended."""
    body = server.body(items)
    if server.content_type:
        headers = ["--h1", "-H", f"content-type: {server.content_type}"]
    else:
        body = b"\0" + len(body).to_bytes(4, "big") + body
        headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
    if server.keys:
        headers += ["-H", f"authorization: {server.authorization}"]
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "body")).write_bytes(body)
        command = ["h2load", *options, "-D", f"{1000 * seconds:.0f}ms", "-d", data, "--log-file", Path(folder, "log")]
        url = f"http{'s' * bool(server.keys)}://127.0.0.1:{server.port}{server.path}"
        report = subprocess.run([*map(str, command), *headers, url], capture_output=True, text=True, check=True).stdout
        return report, np.loadtxt(Path(folder, "log"), usecols=2, ndmin=1) / 1e6


def connections(count):
    """That many connections from h2load, each with one request under way."""

    def load(server, items, seconds):
        report, times = h2load(server, items, seconds, "-c", count)
        # A gRPC error has the HTTP status 200 too, but no body.
        received = int(re.search(r"\((\d+)\) data", report)[1])
        assert " 0 4xx, 0 5xx" in report, report
        assert received >= 0.95 * len(times) * len(server.ask(items)), report
        return times, seconds

    return load


def measure(server, load, items, seconds):
    """Items a second, microseconds of server CPU for each, and the median and 99th percentile in milliseconds."""
    before = server.cpu_seconds()
    times, taken = load(server, items, seconds)
    cpu, count = server.cpu_seconds() - before, len(times) * len(items)
    return count / taken, 1e6 * cpu / count, *(1000 * np.percentile(times, [50, 99]))


async def _caller(server, items, stack):
    address = f"127.0.0.1:{server.port}"
    if server.name == "edgesift":
        client = stack.enter_context(Client(address))
        return lambda: client.classify_async(items[0])
    if server.name == "mosec":
        session = await stack.enter_async_context(aiohttp.ClientSession(raise_for_status=True))

        async def post():
            async with session.post(f"http://{address}{server.path}", data=items.tobytes()) as response:
                return np.frombuffer(await response.read(), np.float32)

        return post
    client = await stack.enter_async_context(tritonclient.grpc.aio.InferenceServerClient(address))

    async def infer():
        tensor = tritonclient.grpc.InferInput("x", items.shape, "FP32").set_data_from_numpy(items)
        return (await client.infer("model", [tensor])).as_numpy("y")

    return infer


def tasks(server, items, seconds):
    """32 asyncio tasks that share the server's usual Python client."""

    async def run():
        async with AsyncExitStack() as stack:
            call, times = await _caller(server, items, stack), []
            await call()
            start = time.perf_counter()

            async def repeat():
                while (before := time.perf_counter()) < start + seconds:
                    await call()
                    times.append(time.perf_counter() - before)

            await asyncio.gather(*(repeat() for _ in range(CALLERS)))
            return times, time.perf_counter() - start

    return uvloop.run(run())


def threads(server, items, seconds):
    """32 threads that share one blocking client."""
    address, times = f"127.0.0.1:{server.port}", []
    ours = server.name == "edgesift"
    with Client(address) if ours else tritonclient.grpc.InferenceServerClient(address) as client:

        def infer(_):
            tensor = tritonclient.grpc.InferInput("x", items.shape, "FP32").set_data_from_numpy(items)
            return client.infer("model", [tensor]).as_numpy("y")

        def repeat(call):
            while (before := time.perf_counter()) < start + seconds:
                call(items[0])
                times.append(time.perf_counter() - before)

        start = time.perf_counter()
        with ThreadPoolExecutor(CALLERS) as pool:
            list(pool.map(repeat, [client.classify if ours else infer] * CALLERS))
        return times, time.perf_counter() - start
