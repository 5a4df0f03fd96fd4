import re

import pandas as pd
import pytest

import made_up
from edgesift_tools.build import build


@pytest.mark.field
def test_the_example_raises_the_alarm_and_mends_the_fleet(example, whisper, tmp_path, monkeypatch):
    # Between two filters so briefly trained, chance decides. The gate has tests of its own.
    monkeypatch.setattr("edgesift_tools.retrain.verdict", lambda *_: (True, "the challenger is waved through"))
    clips = pd.DataFrame({"path": sorted(made_up.write_sounds(tmp_path, each=300).glob("*/*.wav"))})
    clips = clips.assign(label=[path.parent.name for path in clips.path], group=clips.index % 100)
    clips["split"] = [("train", "train", "val", "test")[group % 4] for group in clips.group]
    clips.to_csv(data := tmp_path / "clips.csv", index=False)
    build(data, tmp_path / "glides", targets=["rise", "fall"], encoder=whisper, max_size="20KB", steps=300)

    printed = "\n".join(example("fleet.py", data, tmp_path / "glides"))
    assert "ALARM" in printed.partition("Retraining")[0]
    assert "ALARM" not in printed.split("on all")[1] and printed.endswith(" 0 lost")
    _, fallen, mended = map(float, re.findall(r"true recall ([\d.]+)", printed))
    assert mended > fallen
