import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

import made_up
from clients.driving import pcm
from clients.firmware import TARGETS, Firmware, compile_objects, constants
from edgesift import Audio, Filter
from edgesift_tools.build import build
from edgesift_tools.export import export

pytestmark = pytest.mark.clients

STORED = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.mark.parametrize("target", TARGETS)
def test_the_c_code_gives_the_features_and_scores_of_python(exported, task, target, tmp_path):
    bundle, clips = task
    if target != "gcc":  # emulation is slow
        clips = clips[:: 1 + len(clips) // 30]
    square = np.where(np.arange(9000) % 40 < 20, 32767, -32768).astype(np.int16)
    clips = [*clips, np.zeros(1, np.int16), square, pcm(made_up.recording([(1, "rise")], 2))]
    gate, firmware = Filter(bundle), Firmware(exported(bundle, "mcu"), target, tmp_path, clips)
    header, manifest = firmware.header, gate.manifest
    assert firmware.model == (bundle / "device" / "filter.tflite").read_bytes()
    assert header["THRESHOLD"] == pytest.approx(gate.threshold)
    for features, level in firmware.probes:
        assert abs(firmware.level(features) - level) <= header["TOLERANCE_LEVELS"]

    errors = firmware.feature_errors(manifest)
    assert errors.max() < 1.5
    assert (errors > 0.5).mean() < 1e-3

    decisions = firmware.decisions()
    for clip, (score, forward) in zip(clips, decisions, strict=True):
        assert round(abs(score - gate.score(Audio(clip, 16_000))) / manifest.score_step) <= 2
        assert forward == (score >= gate.threshold)
    assert {forward for _, forward in decisions} == {True, False}


@pytest.mark.parametrize("kind", ["image", "text", "table"])
def test_other_kinds_export_their_network(kind, tmp_path, cli):
    status, out, _ = cli("export", STORED / kind, "--for", "mcu", "--out", tmp_path / "out")
    assert status == 0
    assert "measured in tflite-micro" in out
    assert [each.name for each in compile_objects(tmp_path / "out", "cortex-m4", tmp_path)] == ["edgesift_filter.o"]


def test_the_arena_is_no_larger_than_it_must_be(exported, sound_bundle):
    from edgesift_tools.export.arena import _trial

    arena, model = constants(exported(sound_bundle, "mcu"))["ARENA_BYTES"], sound_bundle / "device" / "filter.tflite"
    assert [_trial(model, size).returncode == 0 for size in (arena - 2048, arena)] == [False, True]


def test_a_default_filter_of_one_second_fits_its_limits_and_its_name_stays_text(whisper, tmp_path):
    for name in made_up.SOUNDS:
        (tmp_path / "clips" / name).mkdir(parents=True)
        for seed in range(20):
            soundfile.write(tmp_path / "clips" / name / f"{seed}.wav", np.tile(made_up.sound(name, seed), 2), 16_000)
    bundle = tmp_path / 'a"b\\ ??= é'
    build(tmp_path / "clips", bundle, targets=["rise", "fall"], encoder=whisper, steps=20, uncertified=True)
    assert (bundle / "device" / "filter.tflite").stat().st_size > 56 * 1024
    mobile, mcu = (export(bundle, tmp_path / each, platform=each) for each in ("mobile", "mcu"))
    assert max(mobile.files["filter.onnx"], mobile.files["filter.tflite"]) < 200 * 1024
    assert mcu.arena_bytes <= 64 * 1024

    source = '#include <cstdio>\n#include "edgesift_audio.h"\nint main() { std::fputs(EDGESIFT_NAME, stdout); }'
    words = ["g++", "-Wall", "-Werror", "-trigraphs", f"-I{mcu.folder}", "-xc++", "-", "-o", tmp_path / "name"]
    subprocess.run(words, input=source, text=True, check=True)
    assert subprocess.check_output([tmp_path / "name"]).decode() == bundle.name
