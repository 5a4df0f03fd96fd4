"""Every client's filter and streams against Python's."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import made_up
from clients.driving import ARM, BUILT, FILTERS, SDK, Driver, Refused, environment, pcm
from edgesift import Audio, Filter, Pixels

pytestmark = pytest.mark.clients


@pytest.fixture(scope="module", params=FILTERS)
def driver(request, site, tmp_path_factory):
    with Driver(request.param, site, tmp_path_factory.mktemp(request.param)) as driver:
        yield driver


def loaded(driver, exported, bundle):
    driver.ask("load", exported(bundle))
    return Filter(bundle)


def steps(gate, one, other):
    return round(abs(one - other) / gate.manifest.score_step)


def test_clips_get_the_scores_and_decisions_of_python(driver, exported, task):
    bundle, clips = task
    gate, decisions = loaded(driver, exported, bundle), set()
    for clip in clips[:: 1 + len(clips) // 100] if driver.client in ARM else clips:  # emulation is slow
        expected, (score, forward) = gate.score(Audio(clip, 16_000)), driver.decide(driver.audio(clip))
        assert steps(gate, score, expected) <= 2
        assert forward == (score >= gate.threshold)
        assert forward == (expected >= gate.threshold) or steps(gate, expected, gate.threshold) <= 2
        decisions.add(forward)
    assert decisions == {True, False}


def test_no_part_of_a_short_or_long_clip_is_ignored(driver, exported, sound_bundle):
    gate = loaded(driver, exported, sound_bundle)
    late = made_up.recording([(1.53, "rise")], 2.03)
    for clip in (late[-1:], late[-5000:], late[-8001:], late[:20_000], late, pcm(late), 2 * np.sign(late)):
        assert steps(gate, driver.decide(driver.audio(clip))[0], gate.score(Audio(clip, 16_000))) <= 2
    assert driver.decide(driver.audio(late))[1]


def test_a_picture_has_one_score_in_every_layout(driver, exported, picture_bundle):
    gate, decisions = loaded(driver, exported, picture_bundle), set()
    for name, size in zip(made_up.SHAPES, [(48, 32), (97, 61), (31, 45), (640, 480)], strict=True):
        rgb = np.asarray(made_up.picture(name, size=size))
        opaque = np.full((*rgb.shape[:2], 1), 255, np.uint8)
        layouts = {"rgb": rgb, "bgr": rgb[..., ::-1]}
        layouts |= {f"{order}a": np.dstack([values, opaque]) for order, values in layouts.items()}
        ((score, forward),) = {
            driver.decide(driver.pixels(values, layout, padding))
            for layout, values in layouts.items()
            for padding in (0, 5)
        }
        assert steps(gate, score, gate.score(Pixels(rgb))) <= 2
        decisions.add(forward)
    assert decisions == {True, False}
    clear = driver.pixels(np.dstack([rgb, 0 * opaque]), "rgba")
    assert driver.decide(clear) == driver.decide(driver.pixels(np.full_like(rgb, 255)))


def test_a_bad_sample_is_refused_and_never_filtered(driver, exported, sound_bundle, picture_bundle):
    clip, rgb = made_up.sound("rise"), np.asarray(made_up.picture("ant"))
    path, layout, width, height, _ = picture = driver.pixels(rgb)
    causes = {
        sound_bundle: [
            (driver.audio(np.append(clip, np.float32("nan"))), "NaN"),
            (driver.audio(clip * 32767), "from -1 to 1"),
            (driver.audio(clip, 48_000), "takes 16000 Hz, not 48000"),
            (driver.audio(clip[:0]), "empty"),
            (picture, "takes audio"),
        ],
        picture_bundle: [
            (driver.audio(clip), "takes pictures"),
            ((path, "rgba", width, height, 0), "are not a 48x32 picture"),
            ((path, layout, width, height - 1, 0), "are not a 48x31 picture"),
            ((path, layout, width, height, 7), "are not a 48x32 picture"),
            ((path, layout, 0, height, 0), "0x32"),
            ((path, layout, 70_000, 70_000, 0), "128,000,000"),
        ],
    }
    for bundle, cases in causes.items():
        loaded(driver, exported, bundle)
        for sample, cause in cases:
            with pytest.raises(Refused, match=cause):
                driver.decide(sample)


@pytest.mark.parametrize("kind", ["sound_bundle", "picture_bundle"])
def test_every_vector_is_checked_at_load(driver, exported, request, kind, tmp_path):
    folder = shutil.copytree(exported(request.getfixturevalue(kind)), tmp_path / "export")
    driver.ask("load", folder)
    original = (folder / "manifest.json").read_text()
    for at in range(len(json.loads(original)["vectors"])):
        manifest = json.loads(original)
        manifest["vectors"][at]["score"] += (2 * manifest["tolerance_steps"] + 1) * manifest["score_step"]
        (folder / "manifest.json").write_text(json.dumps(manifest))
        with pytest.raises(Refused, match="conformance vector"):
            driver.ask("load", folder)


def test_a_wrong_or_damaged_export_is_refused(driver, exported, sound_bundle, picture_bundle, tmp_path):
    good = exported(sound_bundle)
    manifest = json.loads((good / "manifest.json").read_text())
    for number, (name, content, cause) in enumerate(
        [
            ("manifest.json", (sound_bundle / "device" / "manifest.json").read_bytes(), "not a mobile export"),
            ("manifest.json", json.dumps(manifest | {"format": 2}).encode(), "newer format"),
            ("manifest.json", json.dumps(manifest | {"input": {"kind": "text"}}).encode(), "the export takes text"),
            ("manifest.json", json.dumps(manifest | {"threshold": None}).encode(), "damaged"),
            ("manifest.json", b'{"half": ', "damaged"),
            ("filter.onnx", (good / "filter.onnx").read_bytes()[:1000], "cannot load the export"),
            ("filter.onnx", (exported(picture_bundle) / "filter.onnx").read_bytes(), "ONNX Runtime failed"),
            ("vectors.bin", b"", "vectors.bin does not match"),
        ]
    ):
        folder = shutil.copytree(good, tmp_path / str(number))
        (folder / name).write_bytes(content)
        with pytest.raises(Refused, match=cause):
            driver.ask("load", folder)
    with pytest.raises(Refused, match=r"manifest\.json"):
        driver.ask("load", tmp_path / "nowhere")


def assert_same_events(gate, found, expected):
    assert len(expected) > 2
    assert len(found) == len(expected)
    for (start, end, score), event in zip(found, expected, strict=True):
        # A score that is a step off can move an utterance's middle by one decision.
        slack = 0.101 if isinstance(event.sample, Audio) else 1e-6
        assert (start, end) == pytest.approx((event.start, event.end), abs=slack)
        assert steps(gate, score, event.score) <= 2


def test_live_audio_gives_the_events_of_python_whatever_the_chunks(driver, exported, sound_bundle):
    gate = loaded(driver, exported, sound_bundle)
    first = made_up.recording([(0, "rise"), (1.5, "low"), (3.03, "fall"), (4.5, "rise")], 5)
    parts, stream = [pcm(first), np.zeros(16_000, np.int16), pcm(first[:9000])], gate.stream(sample_rate=16_000)
    expected = [event for part in parts for event in stream.feed(part) + stream.reset()]
    found = []
    for chunk_bytes in (0, 2 * 37, 2 * 1280):
        driver.ask("stream")
        for part in parts:
            driver.ask("feed", chunk_bytes, *driver.audio(part))
            driver.ask("reset")
        found.append(driver.take("event"))
    assert found[0] == found[1] == found[2]
    assert_same_events(gate, found[0], expected)


def test_live_video_gives_the_events_of_python(driver, exported, picture_bundle, candidates):
    gate = loaded(driver, exported, picture_bundle)
    empty = min((made_up.picture("10", seed) for seed in range(10)), key=gate.score)
    best, other = candidates[0], candidates[5]
    # A short gap within a run, a run that outlasts `longest`, a still one that does too, and one that the end cuts.
    frames = [empty, other, empty, empty, best, *[empty] * 6, *[best, other] * 55, *[empty] * 6, *[best] * 130, other]
    stream, samples = gate.stream(), {id(frame): driver.pixels(frame) for frame in (empty, best, other)}
    expected = [event for frame in frames for event in stream.feed(Pixels(np.asarray(frame)))] + stream.reset()
    driver.ask("stream")
    for frame in frames:
        driver.ask("feed", 0, *samples[id(frame)])
    driver.ask("reset")
    assert_same_events(gate, driver.take("event"), expected)


@pytest.mark.parametrize("client", ["c", "kotlin", "node", ARM[0]])
def test_the_runtimes_telemetry_is_off_before_any_filter_loads(start, client, tmp_path):
    driver = start(client, variables={"ORT_DISABLE_TELEMETRY": ""})
    with pytest.raises(Refused, match="manifest"):  # this loads the library, and stops short of the runtime
        driver.ask("load", tmp_path)
    assert driver.ask("variable", "ORT_DISABLE_TELEMETRY") == ["1"]


def test_a_runtime_that_the_app_brings_starts_only_once_its_telemetry_is_off(exported, sound_bundle):
    """As React Native loads the package."""
    program = """
        import { readFile } from "node:fs/promises";
        import { Filter } from "edgesift";
        import * as runtime from "onnxruntime-node";
        const platform = { runtime, read: (name) => readFile(`${process.argv[1]}/${name}`) };
        console.log(await Filter.load(platform).catch((error) => error.message));
        console.log((await Filter.load({ ...platform, telemetryOff: true })).sampleRate);
    """
    words = ["node", "--input-type=module", "--eval", program, exported(sound_bundle)]
    variables = environment(ORT_DISABLE_TELEMETRY="1")
    refusal, rate = subprocess.check_output(words, cwd=SDK / "typescript", env=variables, text=True).splitlines()
    assert "would send telemetry" in refusal
    assert rate == "16000"


def test_the_filter_links_without_grpc():
    def needs(program):
        return subprocess.run(["readelf", "-d", BUILT / program], capture_output=True, text=True, check=True).stdout

    assert "grpc" in needs("native/driver")
    for program in ("native/filter_driver", "arm/filter_driver", "native/jni/libedgesift_jni.so"):
        assert "onnxruntime" in needs(program)
        assert "grpc" not in needs(program)
        assert "protobuf" not in needs(program)


def test_the_filter_compiles_with_the_compiler_and_library_of_phones():
    """The NDK and Xcode have Clang and libc++, whose headers let other mistakes pass than GCC's."""
    units = json.loads((BUILT / "native" / "compile_commands.json").read_text())
    units = [unit for unit in units if re.search(r"edgesift_(filter|jni)\.dir", unit["command"])]
    assert {"filter.cpp", "jni.cpp"} < {Path(unit["file"]).name for unit in units}
    for unit in units:
        words = ["clang++", "-stdlib=libc++", "-std=c++17", "-fsyntax-only", *shlex.split(unit["command"])[1:]]
        subprocess.run(words, cwd=unit["directory"], check=True)
