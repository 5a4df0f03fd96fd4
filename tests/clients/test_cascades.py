"""Every client's cascade against the real server, over TLS and with a token."""

import base64
import io
import json
import socket
import struct
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
import soundfile

import made_up
from clients.driving import CASCADES, Refused, pcm
from edgesift import Audio, Client, Filter
from edgesift_cloud import CallError, Extension, Server
from edgesift_cloud.credentials import make_credentials
from edgesift_proto.v1 import inference_pb2 as pb
from flaky_link import FlakyLink
from tiny_clouds import until

pytestmark = [pytest.mark.clients, pytest.mark.parametrize("client", CASCADES)]

RISE, FALL, LOW = (pcm(made_up.sound(name)) for name in ("rise", "fall", "low"))


class Recorder(Extension):
    """Keeps the requests that the model has answered, and fails those for which `fault` gives a code."""

    def __init__(self):
        self.requests, self.callers, self.fault = [], set(), lambda request: None

    async def answered(self, caller, request, response):
        self.requests.append(request)
        self.callers.add(caller)
        if code := self.fault(request):
            raise CallError(code, "as the test asked")

    @property
    def samples(self):
        return [sample for request in self.requests for sample in request.samples]


@pytest.fixture
def seen():
    return Recorder()


@pytest.fixture
def serve(client, keys, site, seen):
    """Starts a server, and gives it with the port that this client calls."""

    def started(bundle, secure=True):
        safety = {"tls": (keys / "server.pem", keys / "server.key"), "tokens": keys / "tokens.db"} if secure else {}
        server = Server(bundle, port=0, http_port=0, origins=[site.url], extensions=[seen], **safety)
        running.enter_context(server)
        return server, server.http_port if client in ("node", "chromium") else server.port

    with ExitStack() as running:
        yield started


@pytest.fixture
def connect(client, start, exported, keys, token, sound_bundle):
    def connected(port, bundle=sound_bundle, keys=keys, token=token, **options):
        driver = start(client, keys=keys)
        driver.ask("load", exported(bundle))
        driver.connect(f"127.0.0.1:{port}", token, **options)
        return driver

    return connected


@pytest.fixture
def dead_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def test_sounds_get_the_answers_that_python_gets(serve, connect, seen, sound_bundle, keys, token):
    server, port = serve(sound_bundle)
    driver, manifest, key = connect(port), Filter(sound_bundle).manifest, 'kü"che <b>\\ 🎤'
    stopped, rise, fall = (driver.classify(driver.audio(clip), key) for clip in (LOW, RISE, FALL / np.float32(32768)))
    assert [(each.status, each.key) for each in (stopped, rise, fall)] == [("filtered", key)] + [("answered", key)] * 2
    assert [(sample.event_id, sample.key) for sample in seen.samples] == [(rise.event_id, key), (fall.event_id, key)]
    assert rise.event_id != fall.event_id
    assert seen.callers == {"device"}
    assert {(each.model, each.distilled_from) for each in seen.requests} == {("glides", manifest.cloud_fingerprint)}
    for sample, clip in zip(seen.samples, (RISE, FALL), strict=True):
        np.testing.assert_array_equal(pcm(manifest.input.decode(sample.media)), clip)
    with Client(server.address, token=token, ca=keys / "ca.pem") as python:
        assert [rise.label, fall.label] == [python.classify(Audio(clip, 16_000)).label for clip in (RISE, FALL)]

    driver.ask("crowd", *driver.audio(RISE))
    answers = driver.take("caller")
    assert {(each.key, each.label) for each in answers} == {(str(number), rise.label) for number in range(16)}
    assert len({each.event_id for each in answers}) == 16

    driver.ask("listen", "room")
    driver.ask("feed", 2560, *driver.audio(pcm(made_up.recording([(0.5, "rise"), (2, "low"), (3.5, "fall")], 4))))
    driver.ask("reset")
    assert driver.flush() == (0, "")
    events = driver.take("late")
    assert [(each.status, each.key) for each in events] == [("answered", "room")] * 2
    assert [each.start for each in events] == pytest.approx([0.4, 3.4], abs=0.3)

    with pytest.raises(Refused, match="4096 characters"):
        driver.submit(driver.audio(RISE), "x" * 4097)


def test_a_picture_is_shrunk_before_it_is_sent(serve, connect, seen, picture_bundle):
    _, port = serve(picture_bundle, secure=False)
    driver, spec = connect(port, picture_bundle, keys=None, token=""), Filter(picture_bundle).manifest.input
    for name in ("ant", "zebra"):
        photo = made_up.picture(name).resize((960, 640))
        result = driver.classify(driver.pixels(photo))
        assert (result.status, result.label) == ("answered", name)
        sent = spec.decode(seen.samples[-1].media)
        assert seen.samples[-1].fitted
        assert sent.size == (spec.width, spec.height)
        assert (
            np.abs(np.asarray(sent, int) - spec.windows(photo)).mean() < 12
        )  # JPEG blurs the colours of so few pixels
    assert driver.classify(driver.pixels(made_up.picture("10"))).status == "filtered"


def test_what_waits_outlives_the_app_and_is_sent_with_the_same_ids(serve, connect, seen, sound_bundle, dead_port):
    with FlakyLink(dead_port) as link:
        link_port = link.address.split(":")[1]
        driver = connect(link_port)
        queued = [driver.classify(driver.audio(RISE), "first", 0.2)]
        queued += [driver.submit(driver.audio(FALL), str(number)) for number in range(11)]
        assert {each.status for each in queued} == {"queued"}
        driver.kill()

        driver = connect(link_port)
        assert driver.flush(0.2)[0] == 12
        _, link.server_port = serve(sound_bundle)
        assert driver.flush() == (0, "")
        late = driver.take("late")
        assert {each.status for each in late} == {"answered"}
        assert [(each.key, each.event_id, each.score) for each in late] == [each[1:4] for each in queued]
        assert [sample.event_id for sample in seen.samples] == [each.event_id for each in queued]
        driver.close()
        assert connect(link_port).flush(0) == (0, "")


def test_a_lost_reply_is_asked_for_again_and_a_refused_sample_fails_alone(serve, connect, seen, sound_bundle):
    with FlakyLink(serve(sound_bundle)[1]) as link:
        driver = connect(link.address.split(":")[1])

        def lose_the_reply(request):
            link.deaf = True

        seen.fault = lose_the_reply
        lost = driver.submit(driver.audio(RISE), "lost")
        until(lambda: link.deaf)
        for key in ("before", "bad", "after"):
            driver.submit(driver.audio(RISE), key)
        seen.fault = lambda request: (
            "bad" in [each.key for each in request.samples] and grpc.StatusCode.INVALID_ARGUMENT
        )
        link.deaf = False
        link.cut()
        assert driver.flush() == (0, "")
    late = driver.take("late")
    statuses = [("lost", "answered"), ("before", "answered"), ("bad", "failed"), ("after", "answered")]
    assert [(each.key, each.status) for each in late] == statuses
    assert "as the test asked" in late[2].error
    ids = [sample.event_id for sample in seen.samples if sample.key == "lost"]
    assert len(ids) > 1
    assert set(ids) == {lost.event_id, late[0].event_id}


def test_an_outage_does_not_upload_the_same_sample_over_and_over(serve, connect, seen, sound_bundle):
    seen.fault = lambda request: grpc.StatusCode.UNAVAILABLE
    driver = connect(serve(sound_bundle)[1])
    driver.submit(driver.audio(RISE))
    until(lambda: len(seen.requests) > 3)
    assert len(seen.samples) == 1
    seen.fault = lambda request: None
    assert driver.flush() == (0, "")


def test_a_wrong_token_or_an_unknown_server_loses_nothing(serve, connect, seen, sound_bundle, tmp_path):
    _, port = serve(sound_bundle)
    make_credentials(tmp_path / "other keys")
    for count, options in enumerate([{"token": "es_wrong"}, {"keys": tmp_path / "other keys"}], 1):
        driver = connect(port, **options)
        assert driver.submit(driver.audio(RISE)).status == "queued"
        cause = until(lambda driver=driver: driver.flush(0.1)[1].replace("the server has not answered yet", ""))
        assert ("token" in cause) == ("token" in options)
        assert driver.flush(0)[0] == count
        driver.close()
    assert not seen.requests
    driver = connect(port)
    assert driver.flush() == (0, "")
    assert [each.status for each in driver.take("late")] == ["answered"] * 2


def test_bad_settings_are_refused_and_only_loopback_goes_in_the_clear(
    client, start, serve, seen, exported, sound_bundle
):
    _, port = serve(sound_bundle, secure=False)
    driver = start(client)
    driver.ask("load", exported(sound_bundle))
    for address, token, cause in [("127.0.0.1 1", "", "HOST:PORT"), (f"127.0.0.1:{port}", "two words", "the token")]:
        with pytest.raises(Refused, match=cause):
            driver.connect(address, token)
    # This is the test's own server, in a spelling that the clients do not know for loopback.
    elsewhere = f"[::ffff:127.0.0.1]:{port}"
    if driver.over_http:
        with pytest.raises(Refused, match="in the clear"):
            driver.connect(elsewhere)
    else:
        driver.connect(elsewhere)
        assert driver.classify(driver.audio(RISE), seconds=1).status == "queued"
    assert not seen.requests


def test_a_full_or_damaged_outbox_is_reported(client, serve, connect, sound_bundle, dead_port, tmp_path):
    driver = connect(dead_port, outbox_bytes=45_000)
    results = [driver.submit(driver.audio(RISE), key) for key in "abc"]
    assert [each.status for each in results] == ["queued", "queued", "failed"]
    assert "full" in results[2].error
    if not driver.over_http:
        with pytest.raises(Refused, match="another cascade"):
            connect(dead_port)
    driver.close()

    expected = ["answered", "answered"]
    if client != "chromium":
        first = min(path for path in (tmp_path / "outbox").rglob("*") if path.stat().st_size > len(RISE))
        assert first.stat().st_mode & first.parent.stat().st_mode & 0o077 == 0
        first.write_bytes(first.read_bytes()[:100])
        expected[0] = "failed"
    driver = connect(serve(sound_bundle)[1])
    assert driver.flush() == (0, "")
    assert [each.status for each in driver.take("late")] == expected


def test_an_entry_of_format_1_is_still_sent(client, serve, connect, sound_bundle, tmp_path):
    if client == "chromium":
        pytest.skip("it stores what Node stores")
    soundfile.write(media := io.BytesIO(), RISE, 16_000, format="WAV")
    if client == "node":
        result = {"status": "queued", "eventId": "a1", "key": "old", "score": 2.5, "start": 3, "end": 4}
        entry = json.dumps({"format": 1, "result": result, "media": base64.b64encode(media.getvalue()).decode()})
        name, content = f"edgesift.glides.{7:015}.a1.{len(entry)}", entry.encode()
    else:
        sample = pb.Sample(event_id="a1", key="old", media=media.getvalue())
        name, content = "model-glides/7.event", struct.pack("<4d", 1, 2.5, 3, 4) + sample.SerializeToString()
    (tmp_path / "outbox" / name).parent.mkdir(parents=True)
    (tmp_path / "outbox" / name).write_bytes(content)
    driver = connect(serve(sound_bundle)[1])
    assert driver.flush() == (0, "")
    assert driver.take("late") == [("answered", "old", "a1", 2.5, "rise", 3, "")]
