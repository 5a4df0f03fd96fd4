"""Serving as a program: signals, logs, and worker processes that share the ports."""

import gc
import logging
import multiprocessing
import multiprocessing.connection
import os
import queue
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from edgesift_cloud.listeners import address_of, cannot_listen
from edgesift_cloud.logs import log, log_json_lines
from edgesift_cloud.server import HOST, PORT, Bundles, Server, check_numbers
from edgesift_proto.errors import EdgesiftError

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def serve(bundle: Bundles, *, workers: int = 1, **options: Any) -> None:
    """Runs a `Server` with these options in each of `workers` processes, until SIGTERM or SIGINT drains them.

    SIGHUP loads the bundles' paths again. Worker N, counted from 0, has its metrics on `metrics_port` + N.
    If a worker dies, the others drain and this raises, for the supervisor to start the whole again.
    """
    if workers < 1:
        raise EdgesiftError(f"the number of workers must be 1 or more, not {workers}")
    if workers > 1 and sys.platform != "linux":
        raise EdgesiftError("only Linux spreads a port's connections over several workers; leave --workers out")
    with ExitStack() as stack:
        if sys.platform == "linux":
            options = _with_shared_ports(options, stack)
            _tune_process()
        if workers == 1:
            _work(bundle, options, _announce, _signals())
        else:
            _supervise(bundle, options, workers)


def _with_shared_ports(options: dict[str, Any], stack: ExitStack) -> dict[str, Any]:
    options = {"host": HOST, "port": PORT, **options, "share_ports": True}
    check_numbers([options["port"], options.get("http_port")])
    for name in ("port", "http_port"):
        if options.get(name) is not None:
            options[name] = stack.enter_context(_reserve(options["host"], options[name])).getsockname()[1]
    return options


def _tune_process() -> None:
    """Threads and workers that start later inherit both settings."""
    import resource

    # Each device holds a connection, and the usual soft limit is 1,024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # A thread that wakes another then finishes its own work first, so calls pass between them in groups.
    with suppress(OSError):  # some sandboxes forbid it
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _announce(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _signals() -> "queue.SimpleQueue[int]":
    received: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in _SIGNALS:
        signal.signal(number, lambda number, _: received.put(number))
    return received


def _next(signals: "queue.SimpleQueue[int]") -> int:
    while True:
        try:  # with a timeout, because a signal that lands on another thread does not wake this one
            return signals.get(timeout=0.2)
        except queue.Empty:
            continue


def _work(
    bundles: Bundles, options: dict[str, Any], ready: Callable[[str], None], signals: "queue.SimpleQueue[int]"
) -> None:
    with Server(bundles, **options) as server:
        # The usual collector walks through every open call again and again, which takes a tenth of the time.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        log_json_lines()
        log("started", models=server.current, port=server.port, http=server.http_port, metrics=server.metrics_port)
        ready(f"Serving {server.name} on {server.address}")
        while _next(signals) == signal.SIGHUP:
            try:
                server.reload()
            except EdgesiftError as error:
                log("not reloaded", logging.ERROR, cause=str(error))
        log("draining")
    log("stopped")


def _child(bundles: Bundles, options: dict[str, Any], parent: multiprocessing.connection.Connection) -> None:
    signals = _signals()

    def stop_with_parent() -> None:
        parent.poll(None)
        signals.put(signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    try:
        _work(bundles, options, parent.send, signals)
    except EdgesiftError as error:
        parent.send(error)


def _supervise(bundles: Bundles, options: dict[str, Any], workers: int) -> None:
    metrics_port = options.get("metrics_port")
    options = {"threads": max(1, len(os.sched_getaffinity(0)) // workers)} | options
    signals, spawn = _signals(), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        children, pipes = [], []
        for number in range(workers):
            ours, theirs = spawn.Pipe()
            own = options | {"metrics_port": metrics_port and metrics_port + number}
            child = spawn.Process(target=_child, args=(bundles, own, theirs))
            child.start()
            theirs.close()
            children.append(child)
            pipes.append(ours)
        for child in children:
            stack.callback(child.join)
        for child in children:
            stack.callback(child.terminate)
        try:
            reports = [pipe.recv() for pipe in pipes]
        except EOFError:
            raise EdgesiftError("a worker died while it started") from None
        for report in reports:
            if isinstance(report, EdgesiftError):
                raise report
        _announce(reports[0])

        def watch() -> None:
            multiprocessing.connection.wait([child.sentinel for child in children])
            signals.put(signal.SIGCHLD)

        threading.Thread(target=watch, daemon=True).start()
        while (received := _next(signals)) == signal.SIGHUP:
            for child in children:
                os.kill(child.pid or os.getpid(), signal.SIGHUP)
    if codes := [child.exitcode for child in children if child.exitcode]:
        raise EdgesiftError(
            f"a worker of {address_of(options['host'], options['port'])} ended with the status {codes[0]}"
        )
    if received == signal.SIGCHLD:
        raise EdgesiftError("a worker was stopped, so the others have stopped too")


def _reserve(host: str, port: int) -> socket.socket:
    """Fails if anyone listens on the port, even a server that would share it. The socket itself never listens."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        holder = socket.socket(family)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(address)
    except OSError as error:
        raise cannot_listen(host, port) from error
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)  # or two that start together would both get it
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return holder
