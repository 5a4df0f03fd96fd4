"""Caps, clocks, lost replies, full disks and forks."""

import json
import subprocess
import sys
import time

import pytest

from edgesift import Cascade, EdgesiftError, Filter
from edgesift.testing import FakeServer
from flaky_link import FlakyLink
from tiny_clouds import until

YEARS = 1e9


@pytest.fixture
def server(picture_bundle):
    with FakeServer(picture_bundle) as server:
        yield server


@pytest.fixture
def clocks(monkeypatch):
    """Offsets that a test may change, for the two clocks as the caps read them."""

    class Clocks:
        wall = steady = 0

        def time(self):
            return time.time() + self.wall

        def monotonic(self):
            return time.monotonic() + self.steady

    monkeypatch.setattr("edgesift._caps.time", clocks := Clocks())
    return clocks


def test_what_is_over_the_cap_waits_and_the_highest_score_goes_first(
    picture_bundle, server, candidates, clocks, tmp_path
):
    server.online = False
    with Cascade(picture_bundle, server.address, outbox=tmp_path, forwards_per_minute=5) as cascade:
        lowest = cascade.submit(candidates[7]).score
        until(lambda: cascade.stats().last_error)
        scores = sorted([lowest, *(cascade.submit(each).score for each in reversed(candidates[:7]))], reverse=True)
        server.online = True
        until(lambda: cascade.stats().uncollected == 5)
        assert not cascade.flush(0.2)
        assert sorted((result.score for result in cascade.collect()), reverse=True) == scores[:5]
        clocks.steady += 61
        cascade.submit(candidates[0])
        assert cascade.flush()
    assert len(server.keys) == 9


def test_a_days_bytes_hold_through_restarts_and_clock_jumps(picture_bundle, server, target, clocks, tmp_path):
    size = Filter(picture_bundle).manifest.input.pack(target).ByteSize() + 70

    def opened():
        return Cascade(picture_bundle, server.address, outbox=tmp_path, bytes_per_day=3 * size)

    with opened() as cascade:
        for _ in range(5):
            cascade.submit(target)
        until(lambda: cascade.stats().uncollected == 3)
        clocks.wall += YEARS
        assert cascade.classify(target, timeout=0.2).status == "queued"
    clocks.wall -= 2 * YEARS
    with opened() as cascade:
        assert not cascade.flush(0.2)
    clocks.wall += 86_401
    with opened() as cascade:
        assert cascade.flush()
    assert len(server.keys) == 6


def test_a_sample_that_no_day_can_hold_fails_at_once(picture_bundle, server, target, tmp_path):
    with pytest.raises(EdgesiftError, match="forwards_per_minute"):
        Cascade(picture_bundle, server.address, outbox=tmp_path, forwards_per_minute=0)
    with Cascade(picture_bundle, server.address, outbox=tmp_path, bytes_per_day=10) as cascade:
        assert "bytes_per_day" in cascade.submit(target).error
        assert cascade.stats().failed == {"rejected": 1}


def test_a_lost_reply_is_asked_for_again_and_counts_once(picture_bundle, server, target, tmp_path):
    results = []
    with (
        FlakyLink(int(server.address.split(":")[1])) as link,
        Cascade(picture_bundle, link.address, outbox=tmp_path, on_result=results.append) as cascade,
    ):
        assert cascade.classify(target, "first", timeout=60).status == "answered"
        link.deaf = True
        queued = cascade.submit(target, "second")
        until(lambda: "second" in server.keys)
        link.cut()
        until(lambda: cascade.stats().last_error)
        link.deaf = False
        link.cut()
        assert cascade.flush()
        assert cascade.stats().answered == 2
    assert server.keys == ["first", "second", "second"]
    assert [result.event_id for result in results] == [queued.event_id]


def test_what_waits_is_merged_and_an_outage_uploads_it_once(picture_bundle, server, target, tmp_path):
    sizes = []
    server.online = False
    with Cascade(picture_bundle, server.address, outbox=tmp_path) as cascade:
        send = cascade._transport.classify
        cascade._transport.classify = lambda samples, *a, **k: sizes.append(len(samples)) or send(samples, *a, **k)
        cascade.submit(target)
        until(lambda: sizes)
        for _ in range(30):
            cascade.submit(target)
        until(lambda: len(sizes) >= 3)
        assert sizes[:3] == [1, 0, 0]
        server.online = True
        assert cascade.flush()
    assert [size for size in sizes if size] == [1, 1, 2, 4, 8, 16]


def in_a_process(script, *words):
    start = (
        "import json, os, resource, signal, sys\nfrom edgesift import *\nbundle, server, outbox, picture = sys.argv[1:]"
    )
    code = f"{start}\nif True:{script}"
    return subprocess.run([sys.executable, "-c", code, *words], stdout=subprocess.PIPE, timeout=120, text=True).stdout


@pytest.fixture
def words(picture_bundle, server, target, tmp_path):
    target.save(tmp_path / "target.png")
    return picture_bundle, server.address, tmp_path / "outbox", tmp_path / "target.png"


def test_a_killed_app_and_then_a_full_disk_lose_only_what_is_counted(server, words):
    server.online = False
    in_a_process(
        """
        cascade = Cascade(bundle, server, outbox=outbox)
        for number in range(100):
            cascade.submit(picture, str(number))
        os.kill(os.getpid(), signal.SIGKILL)
        """,
        *words,
    )
    server.online = True
    output = in_a_process(
        """
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        with Cascade(bundle, server, outbox=outbox) as cascade:
            status, flushed = cascade.submit(picture).status, cascade.flush()
            keys = [result.key for result in cascade.collect() + cascade.collect()]
            print(json.dumps([status, flushed, cascade.stats().failed, keys]))
        """,
        *words,
    )
    assert json.loads(output) == ["failed", True, {"outbox": 1}, server.keys]
    assert server.keys == [str(number) for number in range(100)]


def test_a_forked_child_raises_at_once_and_nothing_is_sent_twice(server, words):
    output = in_a_process(
        """
        with Cascade(bundle, server, outbox=outbox) as cascade:
            cascade.classify(picture, "before", timeout=60)
            if not os.fork():
                try:
                    cascade.submit(picture, "child")
                except EdgesiftError as error:
                    print(error, flush=True)
                cascade.close()
                os._exit(0)
            os.wait()
            print(cascade.classify(picture, "after", timeout=60).status)
        """,
        *words,
    )
    refusal, status = output.splitlines()
    assert ("forked" in refusal, status, server.keys) == (True, "answered", ["before", "after"])
