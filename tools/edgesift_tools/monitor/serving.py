"""Serves a fleet's state: Prometheus metrics at `/metrics` and, on loopback alone, the page at `/`."""

import asyncio
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from edgesift_cloud.listeners import address_of, cannot_listen
from edgesift_cloud.server import HOST, check_numbers
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.network import is_loopback
from edgesift_tools.monitor import monitor
from edgesift_tools.monitor.findings import FilterState, Fleet
from edgesift_tools.monitor.showing import page

_OF_A_FILTER: dict[str, tuple[str, Callable[[FilterState], float | None]]] = {
    "recall": ("Live recall against the cloud model; absent while audits are too few.", lambda each: each.recall),
    "recall_low": ("The lower end of its 95% interval.", lambda each: each.recall_interval[0]),
    "recall_high": ("The upper end of its 95% interval.", lambda each: each.recall_interval[1]),
    "recall_wanted": ("The recall below which the alarm is raised.", lambda each: each.promised_recall),
    "forward_rate": ("The share of decisions that forward.", lambda each: each.forward_rate),
    "drift": ("The distance of the scores from the build's, from 0 to 1.", lambda each: each.drift),
    "audits": ("Audited samples.", lambda each: each.audits),
    "devices": ("Devices that run the filter.", lambda each: each.devices),
}


def metrics(fleet: Fleet) -> str:
    registry = CollectorRegistry()
    gauge = partial(Gauge, namespace="edgesift_fleet", registry=registry)
    for name, (about, read) in _OF_A_FILTER.items():
        family = gauge(name, about, ["model", "filter"])
        for each in fleet.filters:
            if (value := read(each)) is not None:
                family.labels(each.model, each.filter).set(value)
    empty = gauge("empty_rate", "A column's share of empty cells.", ["model", "filter", "column"])
    for each in fleet.filters:
        for column in each.columns:
            empty.labels(each.model, each.filter, column.name).set(column.empty_rate)
    for name in ("silent", "stale"):
        family = gauge(f"{name}_devices", f"Devices that are {name}.", ["model"])
        for devices in fleet.devices:
            family.labels(devices.model).set(len(getattr(devices, name)))
    differs = gauge("arms_differ", "1 where a rollout's arms differ.", ["model", "newer", "older"])
    for arms in fleet.comparisons:
        differs.labels(arms.model, arms.newer, arms.older).set(arms.differs)
    gauge("alarms", "Filters in use whose recall is below the wanted one.").set(len(fleet.alarms))
    return generate_latest(registry).decode()


def serve_monitor(store: PathLike, port: int, host: str = HOST, **options: Any) -> None:
    """Until it is interrupted. Each request reads the store anew, with the `options` of `monitor`."""
    check_numbers([port])
    monitor(store, **options)
    asyncio.run(_serve(partial(monitor, store, **options), host, port))


async def _serve(read: Callable[[], Fleet], host: str, port: int) -> None:
    one_at_a_time = asyncio.Lock()

    async def respond(show: Callable[[Fleet], str], content_type: str, request: web.Request) -> web.Response:
        # Another site's page can reach loopback through a name of its own, and this page may hold cells.
        if is_loopback(host) and not is_loopback(request.url.host or ""):
            raise web.HTTPMisdirectedRequest
        try:
            async with one_at_a_time:
                return web.Response(text=show(await asyncio.to_thread(read)), content_type=content_type)
        except EdgesiftError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from error

    app = web.Application()
    app.router.add_get("/metrics", partial(respond, metrics, "text/plain"))
    if is_loopback(host):
        app.router.add_get("/", partial(respond, page, "text/html"))
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        print(f"Monitoring on http://{address_of(host, runner.addresses[0][1])}", file=sys.stderr, flush=True)
        await asyncio.Event().wait()
    except OSError as error:
        raise cannot_listen(host, port) from error
    finally:
        await runner.cleanup()
