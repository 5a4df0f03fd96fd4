"""What one core of `edgesift serve` carries, with TLS and a file of a million tokens, and what overload does to it.

    python benchmarks/serving/capacity.py sizing|overload DATA_FOLDER WORK_FOLDER [TASK ...]

The work folder is the one that quality.py wrote. The server has the first core, and the load the second.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import loads
import numpy as np
import servers

from edgesift import Filter
from edgesift_cloud import add_tokens
from edgesift_cloud.credentials import make_credentials
from edgesift_tools.data.sources import read_data

FILES = {
    "photos": "imagenette/manifest.csv",
    "keywords": "speech_commands/manifest.csv",
    "intents": "clinc150/clinc150.csv",
    "thyroid": "thyroid/thyroid.csv",
}
CONNECTIONS = 4000
MB = 1 << 20


def usual_sample(task, data, work):
    """Of the first 101 test rows as the SDK sends them, the one of median size."""
    spec, rows = Filter(work / f"{task}-0").manifest.input, read_data(data / FILES[task]).part("test")
    sample = sorted((spec.pack(spec.decode(row)) for row in list(rows)[:101]), key=lambda each: each.ByteSize())[50]
    sample.event_id = os.urandom(16).hex()
    return sample


def capacity(server, items):
    return np.median([loads.measure(server, loads.connections(32), items, 2) for _ in range(3)], axis=0)


def sizing(serving):
    print("| task | bytes sent | items/s | CPU µs an item | p50 ms | p99 ms | resident MB |\n" + "| --- " * 7 + "|")
    for task, server, items in serving:
        rate, cpu, p50, p99 = capacity(server, items)
        memory = server.metric("process_resident")
        figures = f"{len(server.body(items)):,} | {rate:,.0f} | {cpu:,.0f} | {p50:.0f} | {p99:.0f} | {memory / MB:.0f}"
        print(f"| {task} | {figures} |", flush=True)
        if task == "thyroid":  # whose calls cost next to nothing
            connections(server, items, memory)


def connections(server, items, memory):
    """Each makes one call, and then stays open."""
    before = server.cpu_seconds()
    with ThreadPoolExecutor() as pool:
        load = pool.submit(loads.h2load, server, items, 10, "-c", CONNECTIONS, "--rps", 0.01)
        time.sleep(9)
        cpu, memory = server.cpu_seconds() - before, server.metric("process_resident") - memory
        assert server.metric("process_open_fds") > CONNECTIONS == len(load.result()[1])
    print(
        f"\nA connection: {1000 * cpu / CONNECTIONS:.2f} ms with its first call, {memory / CONNECTIONS / 1024:.0f} KB."
    )


def overload(serving):
    """Offers multiples of the capacity, whatever is answered, and counts the answers on the server."""
    print("| task | offered, a second | answered | of capacity | refused | resident MB |\n" + "| --- " * 6 + "|")
    for task, server, items in serving:
        most = capacity(server, items)[0]
        for factor in (2, 10):
            with ThreadPoolExecutor() as pool:
                pool.submit(loads.h2load, server, items, 10, "-c", 50, "-m", 256, "--rps", factor * most / 50)
                time.sleep(3)  # for the queue to fill
                before = counts(server)
                time.sleep(6)
                seconds, answered, refused = counts(server) - before
                memory = server.metric("process_resident") / MB
            figures = f"{answered / seconds:,.0f} | {answered / seconds / most:.0%} | {refused / seconds:,.0f}"
            print(f"| {task} | {factor * most:,.0f} ({factor}x) | {figures} | {memory:.0f} |", flush=True)


def counts(server):
    calls = [server.metric(f'edgesift_calls_total.code="{code}') for code in ("OK", "RESOURCE_EXHAUSTED")]
    return np.array([time.monotonic(), *calls])


def each_server(tasks, data, work, keys):
    for task in tasks:
        items = [usual_sample(task, data, work)]
        with servers.edgesift(work / f"{task}-0", items, keys=keys) as server:
            yield task, server, items


if __name__ == "__main__":
    part, data, work, *tasks = sys.argv[1:]
    os.sched_setaffinity(0, {servers.LOAD_CORE})
    with tempfile.TemporaryDirectory() as folder:
        make_credentials(keys := Path(folder))
        add_tokens(keys / "tokens.db", (f"device-{number}" for number in range(1_000_000)))
        print(f"The file of tokens takes {(keys / 'tokens.db').stat().st_size / MB:.0f} MB.\n")
        serving = each_server(tasks or FILES, Path(data), Path(work).resolve(), keys)
        {"sizing": sizing, "overload": overload}[part](serving)
