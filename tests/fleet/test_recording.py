"""Audits, tallies and the event store."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import grpc
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from edgesift import Cascade, Client, EdgesiftError
from edgesift_cloud.fleet import tables
from edgesift_cloud.fleet.store import Store
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1.inference_pb2_grpc import InferenceStub
from edgesift_tools.monitor import monitor
from fleets import FAULT, FINE, drive, serving
from tiny_clouds import until


@pytest.fixture(scope="module")
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    as_user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to be root
    with tempfile.TemporaryDirectory() as folder, closing(socket.create_server(("127.0.0.1", 0))) as probe:
        port = probe.getsockname()[1]
        probe.close()
        if as_user:
            shutil.chown(folder, "postgres")

        def run(program, *words):
            subprocess.run([programs / program, *words, "-D", folder], check=True, cwd=folder, **as_user)

        run("initdb", "--auth=trust", "--username=edgesift", "--no-sync", "--encoding=UTF8", "--no-locale")
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        yield f"postgresql://edgesift@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.field)])
def store(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "events.db"
    url = request.getfixturevalue("postgres")
    with Store(url, create=True) as opened, opened.transaction() as db:
        tables.metadata.drop_all(db)
    return url


def table(store, name):
    with Store(store) as opened, opened.transaction() as db:
        return db.execute(getattr(tables, name).select()).all()


def test_by_default_no_rejected_sample_leaves_and_none_is_kept(table_bundle, store, tmp_path):
    with serving(table_bundle, store=store) as server:
        drive(table_bundle, server.address, tmp_path, "a", [FINE] * 200 + [FAULT] * 3)
    assert [(each.label, each.audit, each.device) for each in table(store, "events")] == [("fault", 0, "a")] * 4
    assert not table(store, "samples")
    (state,) = monitor(store).filters
    assert (state.decisions, state.forward_rate, state.state) == (204, 4 / 204, "not enough audits yet")
    assert all(column.top == [] for column in state.columns)


def test_audits_are_marked_with_their_chance_and_never_reach_the_app(table_bundle, store, tmp_path):
    with serving(table_bundle, store=store, keep_samples=True) as server:
        results, stats = drive(table_bundle, server.address, tmp_path, "a", [FINE] * 1000, audit_rate=0.2)
    audits = [each for each in table(store, "events") if each.audit]
    assert {each.status for each in results} == {"filtered"}
    assert 120 < len(audits) == stats.audited < 280
    assert {(each.audit_rate, each.label) for each in audits} == {(0.2, "fine")}
    assert (stats.answered, stats.uncollected, len(table(store, "samples"))) == (1, 0, len(audits) + 1)


def test_two_replicas_record_a_repeated_event_once(table_bundle, store):
    cells = {"Heat": {"number": 90}, "flow": {}, "machine": {"text": "pump"}, "noise": {"number": 0}}
    samples = [pb.Sample(event_id=str(number), row={"cells": cells}) for number in range(50)]
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(table_bundle, store=store)) for _ in range(2)]
        stubs = [InferenceStub(stack.enter_context(grpc.insecure_channel(each.address))) for each in servers]
        calls = [stub.Classify.future(pb.ClassifyRequest(samples=samples)) for stub in stubs * 5]
        assert all(len(call.result().answers) == 50 for call in calls)
    assert sorted(int(each.id) for each in table(store, "events")) == list(range(50))


def test_no_request_can_block_the_store(table_bundle, store):
    text, number = st.text(max_size=300), st.floats(width=32)
    origin = st.builds(pb.Origin, filter=text, score=number, audit_rate=number, audit=st.booleans())
    counts = st.integers(0, 2**64 - 1) | st.integers(0, 9)
    tally = st.builds(
        pb.Tally, id=text, filter=text, rejected=counts, scores=st.lists(counts, min_size=32, max_size=32)
    )
    samples = st.lists(st.builds(pb.Sample, event_id=text, key=text, origin=origin), max_size=3)

    with serving(table_bundle, store=store) as server, grpc.insecure_channel(server.address) as channel:

        @given(
            st.builds(
                pb.ClassifyRequest, device=text, filter=text, samples=samples, tallies=st.lists(tally, max_size=2)
            )
        )
        def send(request):
            InferenceStub(channel).Classify(request)

        send()
        with Client(server.address) as client:
            client.classify(FAULT, key="last")
    assert "last" in [each.key for each in table(store, "events")]
    assert monitor(store).filters


def test_events_are_deleted_by_device_and_by_age(table_bundle, store, tmp_path, cli):
    with serving(table_bundle, store=store, keep_samples=True) as server:
        for name in ("a", "b", "c"):
            drive(table_bundle, server.address, tmp_path, name, [FAULT | {"machine": f"private {name}", "flow": None}])
    assert cli("forget", "--store", store, "--device", "a")[:2] == (0, "Deleted 2 events\n")
    assert cli("forget", "--store", store, "--older-than", "1 day")[1] == "Deleted 0 events\n"
    assert {each.device for name in ("events", "tallies", "devices") for each in table(store, name)} == {"b", "c"}
    if isinstance(store, Path):
        assert not any(b"private a" in each.read_bytes() for each in tmp_path.glob("events.db*"))
        assert store.stat().st_mode & 0o077 == 0

    with Store(store) as opened, opened.transaction() as db:
        db.execute(sa.update(tables.events).where(tables.events.c.device == "b").values(received=time.time() - 7200))
    with serving(table_bundle, store=store, keep_for=3600):
        until(lambda: len(table(store, "samples")) == 2)
    assert {each.device for each in table(store, "events")} == {"c"}


def test_answers_go_on_while_the_store_is_locked_and_are_recorded_after(table_bundle, tmp_path):
    store = tmp_path / "events.db"
    with serving(table_bundle, store=store) as server, Client(server.address) as client:
        with closing(sqlite3.connect(store)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert [client.classify(FAULT).label for _ in range(5)] == ["fault"] * 5
        until(lambda: len(table(store, "events")) == 5)


def test_counts_survive_a_restart_offline(table_bundle, tmp_path):
    store = tmp_path / "events.db"
    with serving(table_bundle, store=store) as server:
        with Cascade(table_bundle, server.address, outbox=tmp_path / "a") as cascade:
            for _ in range(30):
                cascade.submit(FINE)
        with Cascade(table_bundle, server.address, outbox=tmp_path / "a", report_seconds=0.05):
            until(lambda: [each.decisions for each in monitor(store).filters] == [30])


def test_mistakes_are_named(table_bundle, tmp_path, cli):
    (tmp_path / "other.db").write_text("not a database, " * 100)
    for words, cause in (
        (("monitor", "--store", tmp_path / "none.db"), "there is no store"),
        (("monitor", "--store", tmp_path / "other.db"), "not a database"),
        (("monitor", "--store", "mysql://host/db"), "postgresql://"),
        (("monitor", "--store", "x", "--last", "7"), "write it as"),
        (("serve", table_bundle, "--keep-samples"), "need --store"),
    ):
        status, _, error = cli(*words)
        assert status == 1 and cause in error
    with pytest.raises(EdgesiftError, match="audit_rate"):
        Cascade(table_bundle, "localhost:1", audit_rate=5)
