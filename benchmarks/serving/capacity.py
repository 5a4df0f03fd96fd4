"""What one core of `edgesift serve` carries, with TLS and a file of a million tokens, and what overload does to it.

    python benchmarks/serving/capacity.py sizing|overload DATA_FOLDER WORK_FOLDER [TASK ...]

The work folder is the one that quality.py wrote. The server has the first core, and the load the second.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import loads
import numpy as np
import servers

from edgesift import Filter
from edgesift_cloud import add_tokens
from edgesift_cloud.credentials import make_credentials
from edgesift_proto import limits
from edgesift_tools.data.sources import read_data

FILES = {
    "photos": "imagenette/manifest.csv",
    "keywords": "speech_commands/manifest.csv",
    "intents": "clinc150/clinc150.csv",
    "thyroid": "thyroid/thyroid.csv",
}
# Several, or the limit on one device's share of a queue would be all that is measured.
DEVICES = ("device", "second", "third", "fourth", "fifth")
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


def flood(pool, server, items, rate, seconds):
    """Offers that many calls a second on 50 connections, each with 256 calls open at most, whatever is answered."""
    options = "-c", 50 // len(DEVICES), "-m", limits.CALLS_PER_CONNECTION, "--rps", rate / 50
    return [pool.submit(loads.h2load, replace(server, device=each), items, seconds, *options) for each in DEVICES]


def overload(serving):
    """The answers are counted on the server, in three turns of normal load and overload."""
    print("| task | capacity, items/s | offered | answered | refused | of capacity | p50 ms | resident MB |")
    print("| --- " * 8 + "|")
    for task, server, items in serving:
        runs = []
        for _ in range(3):
            most = loads.measure(server, loads.connections(32), items, 2)[0]
            with ThreadPoolExecutor(len(DEVICES)) as pool:
                sent = flood(pool, server, items, 10 * most, 7)
                time.sleep(2.5)  # for the queue to fill
                before = counts(server)
                time.sleep(4)
                seconds, answered, refused = counts(server) - before
                memory = server.metric("process_resident") / MB
            wait = 1000 * np.median(np.concatenate([each.result()[1] for each in sent]))
            runs.append((most, 10 * most, answered / seconds, refused / seconds, 100 * answered / seconds / most, wait))
            time.sleep(0.5)  # for the server to drop what is left
        most, offered, answered, refused, share, wait = (f"{each:,.0f}" for each in np.median(runs, axis=0))
        print(
            f"| {task} | {most} | {offered} | {answered} | {refused} | {share}% | {wait} | {memory:.0f} |", flush=True
        )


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
        make_credentials(keys := Path(folder), devices=DEVICES)
        add_tokens(keys / "tokens.db", (f"device-{number}" for number in range(1_000_000)))
        print(f"The file of tokens takes {(keys / 'tokens.db').stat().st_size / MB:.0f} MB.\n")
        serving = each_server(tasks or FILES, Path(data), Path(work).resolve(), keys)
        {"sizing": sizing, "overload": overload}[part](serving)
