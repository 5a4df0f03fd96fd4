"""Registries, rollouts, and devices that update."""

import json
import subprocess
import sys
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

import made_up
from edgesift import Cascade, Filter
from edgesift_cloud import CallError
from edgesift_cloud.fleet.distributor import Distributor
from edgesift_cloud.fleet.registry import Release
from edgesift_cloud.fleet.releasing import promote, publish, rollback
from edgesift_proto.errors import RegistryError
from edgesift_tools.monitor import monitor
from fleets import FAULT, FINE, rows, serving, variant
from tiny_clouds import until


@pytest.fixture(params=["folder", pytest.param("mlflow", marks=pytest.mark.field)])
def any_registry(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "registry" if request.param == "folder" else f"sqlite:///{tmp_path}/mlflow.db"


@pytest.fixture
def registry(table_bundle, tmp_path):
    publish(table_bundle, tmp_path / "registry")
    return tmp_path / "registry"


@pytest.fixture
def twin(table_bundle, tmp_path):
    """The same filter under another id."""
    return tmp_path / "twin", variant(table_bundle, tmp_path / "twin", recipe={"twin": 1})


def device(bundle, server, folder, name, **options):
    settings = {"updates": True, "report_seconds": 0.05} | options
    return Cascade(bundle, server.address, outbox=folder / name, device=name, **settings)


def running(*cascades):
    return [each.filter.manifest.id for each in cascades]


def test_buckets_are_stable_and_widening_only_adds_devices():
    names = [f"device {number}" for number in range(5000)]
    tenth, half = (
        {name for name in names if Release(current="a", candidate="b", percent=percent).filter_for(name) == "b"}
        for percent in (10, 50)
    )
    assert tenth < half and 430 < len(tenth) < 570 and 2380 < len(half) < 2620


def test_a_rollout_is_staged_promoted_and_rolled_back(table_bundle, twin, any_registry, tmp_path):
    first, (bundle, second) = publish(table_bundle, any_registry).current, twin
    names = list("abcdef")
    with ExitStack() as stack:
        server = stack.enter_context(serving(registry=any_registry, store=tmp_path / "events.db"))
        fleet = [stack.enter_context(device(table_bundle, server, tmp_path, name, audit_rate=1)) for name in names]
        fixed = stack.enter_context(device(table_bundle, server, tmp_path, "fixed", updates=False))

        releases = (Release(current=first, candidate=second, percent=percent) for percent in range(1, 100))
        release = next(each for each in releases if list(map(each.filter_for, names)).count(second) >= 2)
        assert publish(bundle, any_registry, rollout=release.percent) == release
        until(lambda: running(*fleet) == list(map(release.filter_for, names)))
        for seed in range(2):  # the arms are compared from the newer one's first report on
            for cascade in fleet:
                for row in rows(60, seed):
                    cascade.submit(row)
            assert all(each.flush(60) for each in fleet)
        (arms,) = monitor(tmp_path / "events.db").comparisons
        assert not arms.differs and arms.recall

        promote(any_registry)
        until(lambda: running(*fleet) == [second] * 6)
        assert fleet[0].classify(FAULT, timeout=60).label == "fault"
        rollback(any_registry)
        until(lambda: running(*fleet) == [first] * 6)
        assert running(fixed) == [first]
    assert not list(tmp_path.glob("registry/**/report.*")) + list(tmp_path.glob("mlruns/**/report.*"))


def test_the_commands_say_what_is_offered_or_why_not(table_bundle, twin, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "publish one to all" in cli("publish", table_bundle, "--rollout", 10)[2]
    first = json.loads(cli("publish", table_bundle, "--json")[1])["current"]
    assert "no rollout to promote" in cli("promote")[2]
    assert "no release before" in cli("rollback")[2]
    assert cli("publish", twin[0], "--rollout", 10)[1].startswith(f"10% of the devices are offered {twin[1]}")
    assert "not 'other'" in cli("rollback", "other")[2]
    assert cli("rollback")[1] == f"All devices are offered {first}\n"
    (twin[0] / "device/filter.tflite").write_bytes(b"damaged")
    assert "digest" in cli("publish", twin[0])[2]
    with pytest.raises(RegistryError, match="empty"), serving(registry=tmp_path / "nothing"):
        pass


def test_an_update_outlasts_a_restart_and_what_was_queued_before_it_is_answered(table_bundle, twin, registry, tmp_path):
    with serving(registry=registry) as server:
        pass
    with device(table_bundle, server, tmp_path, "a") as cascade:
        queued = {cascade.submit(FAULT).event_id for _ in range(5)}
        publish(twin[0], registry)
        with serving(registry=registry, port=server.port):
            until(lambda: running(cascade) == [twin[1]])
            assert cascade.flush(60)
        assert {each.event_id for each in cascade.collect() if each.label == "fault"} == queued
    with device(table_bundle, server, tmp_path, "a") as cascade:
        assert running(cascade) == [twin[1]]


def test_a_damaged_download_or_a_failed_self_check_leaves_the_old_filter(
    table_bundle, twin, registry, tmp_path, monkeypatch
):
    old, fetch = Filter(table_bundle).manifest, Distributor.Fetch
    wrong = [type(probe)(probe.pattern, probe.score + 9) for probe in old.probes]
    variant(table_bundle, tmp_path / "wrong", probes=wrong)

    async def flipped(self, request, call):
        response = await fetch(self, request, call)
        if request.file == "filter.tflite" and request.filter == twin[1]:
            response.data = response.data[::-1]
        return response

    monkeypatch.setattr(Distributor, "Fetch", flipped)
    with serving(registry=registry) as server, device(table_bundle, server, tmp_path, "a") as cascade:
        for bundle, cause in ((twin[0], "digest"), (tmp_path / "wrong", "steps off a score")):
            publish(bundle, registry)
            until(lambda cause=cause: cause in (cascade.stats().last_error or ""))
            assert running(cascade) == [old.id]
            assert [cascade.classify(each, timeout=60).label for each in (FAULT, FINE)] == ["fault", None]


def test_a_device_that_is_killed_in_mid_download_starts_with_the_old_filter(
    table_bundle, twin, registry, tmp_path, monkeypatch
):
    fetch, children = Distributor.Fetch, []

    async def killing(self, request, call):
        if request.file == "filter.tflite" and request.offset and children:
            children.pop().kill()
            raise CallError(grpc.StatusCode.UNAVAILABLE, "cut")
        return await fetch(self, request, call)

    monkeypatch.setattr(Distributor, "Fetch", killing)
    monkeypatch.setattr("edgesift_cloud.fleet.distributor._PART_BYTES", 1000)
    publish(twin[0], registry)
    app = (
        "import sys, time, edgesift; edgesift.Cascade(*sys.argv[1:3], outbox=sys.argv[3], updates=True); time.sleep(60)"
    )
    with serving(registry=registry) as server:
        children.append(
            child := subprocess.Popen([sys.executable, "-c", app, table_bundle, server.address, tmp_path / "a"])
        )
        assert child.wait() == -9
    assert (tmp_path / "a/filters" / twin[1] / "manifest.json").exists()
    with device(table_bundle, server, tmp_path, "a") as cascade:
        assert running(cascade) == [Filter(table_bundle).manifest.id]
        with serving(registry=registry, port=server.port):
            until(lambda: running(cascade) == [twin[1]])


def test_a_stream_changes_its_filter_between_decisions_and_misses_nothing(sound_bundle, tmp_path):
    second = variant(sound_bundle, tmp_path / "twin", recipe={"twin": 1})
    publish(sound_bundle, tmp_path / "registry")
    chunks = np.array_split(made_up.recording([(1 + 2 * number, "rise") for number in range(6)], 13), 100)
    with (
        serving(registry=tmp_path / "registry", store=tmp_path / "events.db") as server,
        device(sound_bundle, server, tmp_path, "a") as cascade,
    ):
        stream = cascade.stream(sample_rate=made_up.RATE)
        for number, chunk in enumerate(chunks):
            if number == 41:  # in the middle of the third sound
                publish(tmp_path / "twin", tmp_path / "registry")
                until(lambda: running(cascade) == [second])
            stream.feed(chunk)
        assert cascade.flush(60)
        assert [round(each.start) // 2 for each in cascade.collect() if each.label == "rise"] == list(range(6))
    assert all(each.events for each in monitor(tmp_path / "events.db").filters)
