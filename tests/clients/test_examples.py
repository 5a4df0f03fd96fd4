"""The programs that the platforms' pages show."""

import base64
import json
import os
import shutil
import ssl
import subprocess
from contextlib import closing
from http.client import HTTPSConnection

import numpy as np
import pytest
import soundfile

import made_up
from clients.driving import BUILT, SDK, environment, pcm
from edgesift_cloud import Server
from tiny_clouds import until

pytestmark = pytest.mark.clients


@pytest.fixture(scope="module")
def server(sound_bundle, picture_bundle, keys, site):
    safety = {"tls": (keys / "server.pem", keys / "server.key"), "tokens": keys / "tokens.db"}
    with Server([sound_bundle, picture_bundle], port=0, http_port=0, origins=[site.url], **safety) as server:
        yield server


@pytest.fixture
def heard(exported, sound_bundle, keys, token, tmp_path):
    """Pipes a recording through a program, and gives the labels that it printed."""

    def run(program, address):
        recording = pcm(made_up.recording([(0.5, "rise"), (2, "low"), (3.5, "fall")], 4.5))
        ca = str(keys / "ca.pem")
        variables = environment(EDGESIFT_TOKEN=token, EDGESIFT_CA=ca, NODE_EXTRA_CA_CERTS=ca, ORT_DISABLE_TELEMETRY="1")
        words = [*program, exported(sound_bundle), address, tmp_path / "outbox"]
        printed = subprocess.check_output(words, input=recording.tobytes(), env=variables, timeout=120)
        return [line.split(" s: ")[1] for line in printed.decode().splitlines()]

    return run


def test_the_cpp_example(heard, server):
    assert heard([BUILT / "native" / "listen"], server.address) == ["rise", "fall"]


@pytest.mark.parametrize("program", [[BUILT / "native" / "listen"], ["node", SDK / "typescript/example/listen.mjs"]])
def test_an_example_says_why_no_answer_comes(program, server, exported, sound_bundle, keys, tmp_path):
    address = f"https://127.0.0.1:{server.http_port}" if "node" in program else server.address
    ca, log = str(keys / "ca.pem"), tmp_path / "log"
    variables = environment(EDGESIFT_TOKEN="es_wrong", EDGESIFT_CA=ca, NODE_EXTRA_CA_CERTS=ca)
    words, sound = [*program, exported(sound_bundle), address, tmp_path], pcm(made_up.recording([(0.5, "rise")], 2))
    with log.open("w") as errors, subprocess.Popen(words, stdin=subprocess.PIPE, stderr=errors, env=variables) as app:
        try:
            until(lambda: os.write(app.stdin.fileno(), sound.tobytes()) and "will try again" in log.read_text())
        finally:
            app.kill()
    assert "token" in log.read_text()


@pytest.mark.parametrize("label", ["rise", "ant"])
def test_an_arm_app_with_no_grpc_can_post_its_candidate(start, server, exported, request, keys, token, label):
    is_audio = label in made_up.SOUNDS
    bundle, app = request.getfixturevalue("sound_bundle" if is_audio else "picture_bundle"), start("cortex-a76")
    app.ask("load", exported(bundle))
    (media,) = app.ask("encode", *app.sample((made_up.sound if is_audio else made_up.picture)(label)))
    sample = {"eventId": "1", "media": base64.b64encode(bytes.fromhex(media)).decode(), "fitted": not is_audio}
    trust = ssl.create_default_context(cafile=keys / "ca.pem")
    with closing(HTTPSConnection("127.0.0.1", server.http_port, context=trust)) as connection:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        body = json.dumps({"model": bundle.name, "samples": [sample]})
        connection.request("POST", "/edgesift.v1.Inference/Classify", body, headers)
        assert json.load(connection.getresponse())["answers"][0]["prediction"]["label"] == label


def test_the_node_example_runs_on_the_packed_package(heard, server, tmp_path):
    source, modules = SDK / "typescript", tmp_path / "node_modules"
    subprocess.run(["npm", "pack", "--offline", "--ignore-scripts", "--silent", source], cwd=tmp_path, check=True)
    shutil.unpack_archive(*tmp_path.glob("edgesift-*.tgz"), modules)
    (modules / "package").rename(modules / "edgesift")
    for name in ("fflate", "onnxruntime-node"):
        (modules / name).symlink_to(source / "node_modules" / name)
    program = ["node", shutil.copy(source / "example" / "listen.mjs", tmp_path)]
    assert heard(program, f"https://127.0.0.1:{server.http_port}") == ["rise", "fall"]


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (SDK / "typescript" / "package-lock.json").read_text()


def test_the_page_answers_for_sound_files_and_the_microphone(
    start, server, exported, sound_bundle, keys, token, tmp_path
):
    stereo = np.tile(made_up.sound("rise", rate=48_000)[:, None], 2)
    soundfile.write(tmp_path / "<i>up.flac", stereo, 48_000)
    soundfile.write(tmp_path / "hum.wav", made_up.sound("low"), 16_000)
    soundfile.write(tmp_path / "room.wav", made_up.recording([(1, "fall")], 2, 48_000), 48_000)
    microphone = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    page = start("chromium", keys=keys, flags=[*microphone, f"--use-file-for-fake-audio-capture={tmp_path}/room.wav"])
    page.ask("fill", exported(sound_bundle), f"https://127.0.0.1:{server.http_port}", token)
    shown = page.ask("choose", tmp_path / "<i>up.flac", tmp_path / "hum.wav")
    assert shown == ["<i>up.flac: rise", "hum.wav: filtered"]
    assert "microphone: fall" in page.ask("speak", "microphone: fall")


def test_the_page_says_why_no_answer_comes(start, server, exported, sound_bundle, keys, tmp_path):
    soundfile.write(tmp_path / "up.wav", made_up.sound("rise"), 16_000)
    page = start("chromium", keys=keys)
    page.ask("fill", exported(sound_bundle), f"https://127.0.0.1:{server.http_port}", "es_wrong")
    assert "unauthenticated" in page.ask("trouble", tmp_path / "up.wav")[0]


def test_the_page_answers_for_photos(start, server, exported, picture_bundle, keys, token, tmp_path):
    for name in ("ant", "10"):
        made_up.picture(name, size=(320, 200)).save(tmp_path / f"{name}.jpg")
    page = start("chromium", keys=keys)
    page.ask("fill", exported(picture_bundle), f"https://127.0.0.1:{server.http_port}", token)
    assert page.ask("choose", tmp_path / "ant.jpg", tmp_path / "10.jpg") == ["ant.jpg: ant", "10.jpg: filtered"]
