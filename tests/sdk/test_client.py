import asyncio
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgesift import Audio, Client, CloudError, EdgesiftError, SampleError
from edgesift_cloud import Server
from made_up import SHAPES, picture, sound
from tiny_clouds import Brake, admitted, metric, until, vector, write_cloud


def test_labels_come_back_as_they_went_in(picture_server):
    with Client(picture_server) as client:
        assert [client.classify(picture(name, size=(1920, 1080))).label for name in SHAPES] == [
            "zebra",
            "ant",
            "10",
            "2",
        ]


def test_a_target_late_in_a_long_clip_decides(sound_server):
    clip = np.concatenate([*[sound("low", seed) for seed in range(10)], sound("rise")])
    with Client(sound_server) as client:
        assert client.classify(Audio(clip, 16_000)).label == "rise"


def test_failures_are_our_errors(picture_bundle, picture_server):
    with Client(picture_server, model="other") as client, pytest.raises(CloudError, match="has the model 'bars'"):
        client.classify(picture("ant"))
    with Client(picture_server) as client, pytest.raises(SampleError):
        client.classify(b"junk")
    with pytest.raises(CloudError, match="closed"):
        client.classify(picture("ant"))
    with Server(picture_bundle, port=0) as gone:
        pass
    with Client(gone.address) as client, pytest.raises(CloudError, match="cannot reach"):
        client.classify(picture("ant"))


@pytest.fixture
def server(tmp_path):
    with Server(write_cloud(tmp_path), port=0) as server:
        yield server


def messages(server):
    return metric(server, "calls_total", method="edgesift.v1.Inference/Classify", code="OK")


def test_threads_that_wait_share_a_message_and_each_gets_its_own_answer(server, monkeypatch):
    def ask(place):
        try:
            return client.classify([777, 0, 0, 0] if place == 20 else vector(place), key=str(place))
        except SampleError:
            return None

    brake = Brake(monkeypatch)
    with Client(server.address) as client, ThreadPoolExecutor(32) as pool:
        calls = []
        for place in range(2):
            calls.append(pool.submit(ask, place))
            until(lambda: admitted(server) == len(calls))
        calls += [pool.submit(ask, place) for place in range(2, 32)]
        until(lambda: len(client._merger._waiting) == 30)
        brake.release()
        results = [call.result() for call in calls]
    expected = [None if place == 20 else (str(place), "abcd"[place % 4]) for place in range(32)]
    assert [result and (result.key, result.label) for result in results] == expected
    assert messages(server) <= 6


def test_tasks_share_messages_of_a_size_that_the_server_takes(server):
    async def ask_all():
        await client.classify_async(vector(0))
        return await asyncio.gather(*(client.classify_async(vector(place)) for place in range(3000)))

    with Client(server.address) as client:
        assert "".join(result.label for result in asyncio.run(ask_all())) == "abcd" * 750
    assert messages(server) <= 12


def test_steady_callers_settle_into_two_full_messages(server):
    async def repeat(place):
        for _ in range(place % 3):  # so that they start in uneven groups
            await asyncio.sleep(0)
        for _ in range(40):
            await client.classify_async(vector(place))

    async def ask_all():
        await asyncio.gather(*map(repeat, range(32)))

    with Client(server.address) as client:
        client.describe()
        asyncio.run(ask_all())
    assert 32 * 40 / messages(server) > 13


def test_tasks_with_different_timeouts_each_end_at_their_own(server, monkeypatch):
    async def ask_all():
        patient = asyncio.create_task(client.classify_async(vector(1)))
        hasty = [client.classify_async(vector(0), timeout=seconds) for seconds in (0.2, 0.05, 0.1)]
        errors = await asyncio.wait_for(asyncio.gather(*hasty, return_exceptions=True), 20)
        brake.release()
        return [type(each) for each in errors], (await patient).label

    brake = Brake(monkeypatch)
    with Client(server.address) as client:
        client.describe()
        assert asyncio.run(ask_all()) == ([CloudError] * 3, "b")
        assert asyncio.run(client.classify_async(vector(2), timeout=math.inf)).label == "c"  # on another loop


def test_classify_async_takes_photos_and_raises_our_errors(picture_server):
    with Client(picture_server) as client:
        assert asyncio.run(client.classify_async(picture("ant"), key="k")).label == "ant"
        with pytest.raises(SampleError):
            asyncio.run(client.classify_async(b"junk"))


def test_a_caller_that_gives_up_takes_nobody_with_it(server, monkeypatch):
    async def ask_all():
        hasty = asyncio.create_task(client.classify_async(vector(0), timeout=0.05))
        patient, cancelled = (asyncio.create_task(client.classify_async(vector(place))) for place in (1, 2))
        with pytest.raises(CloudError, match=r"within 0\.05 s"):
            await hasty
        cancelled.cancel()
        brake.release()
        return await patient

    brake = Brake(monkeypatch)
    with Client(server.address) as client:
        client.describe()
        assert asyncio.run(ask_all()).label == "b"
        assert client.classify(vector(2), timeout=math.inf).label == "c"


def test_closing_ends_waiting_calls_and_a_dropped_client_ends_its_threads(server, monkeypatch):
    def threads():
        return {thread for thread in threading.enumerate() if thread.name == "edgesift-client"}

    others = threads()
    Client(server.address).classify(vector(0))
    until(lambda: threads() <= others)
    brake = Brake(monkeypatch)
    with Client(server.address) as client, ThreadPoolExecutor(5) as pool:
        client.describe()
        calls = [pool.submit(client.classify, vector(0), timeout=600) for _ in range(5)]
        until(lambda: brake.runs)
        client.close()
        assert all(isinstance(call.exception(60), CloudError) for call in calls)
    brake.release()


def test_a_forked_child_is_told_at_once(server, monkeypatch):
    with Client(server.address) as client, monkeypatch.context() as child:
        client.classify(vector(0))
        child.setattr("os.getpid", lambda: -1)
        with pytest.raises(EdgesiftError, match="forked"):
            client.classify(vector(0))
    assert messages(server) == 1
