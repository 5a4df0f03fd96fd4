from made_up import message, write_bert, write_messages


def test_keywords(example, sound_bundle, sound_server, sounds):
    lines = example("keywords.py", sound_bundle, sound_server, sounds / "fall" / "1.wav", sounds / "low" / "1.wav")
    assert [line.split()[1:] for line in lines] == [["answered", "fall"], ["filtered"]]


def test_photos(example, picture_bundle, picture_server, pictures):
    lines = example("photos.py", picture_bundle, picture_server, pictures / "ant" / "1.png", pictures / "2" / "1.png")
    assert lines == [f"{pictures / 'ant' / '1.png'} ant", "1 stopped on the device"]


def test_text(example, tmp_path):
    data, encoder = write_messages(tmp_path / "messages.csv"), write_bert(tmp_path / "bert")
    verdict, decision = example("text.py", data, "bank", tmp_path / "out", message("bank", 9999), encoder)
    assert ("keeps at least 95%" in verdict, decision) == (True, "forward")


def test_table(example, tmp_path):
    verdict, decision = example("table.py", tmp_path / "out")
    assert ("keeps at least 95%" in verdict, decision) == (True, "forward")


def test_own_model(example, tmp_path):
    certificate, _ = example("own_model.py", tmp_path / "work")
    assert "against the cloud model's answers" in certificate
    assert (tmp_path / "work/bundle/cloud/model.onnx").read_bytes() == (tmp_path / "work/digits.onnx").read_bytes()
    assert (tmp_path / "work/int8/model.tflite").stat().st_size < (tmp_path / "work/digits.onnx").stat().st_size / 3
