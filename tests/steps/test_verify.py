import json
import shutil

import numpy as np
import pytest
import soundfile
from scoring_data import export_demo_audio
from support import read_scores, synthesize_speech

SPEAKER = "../Zoë B."


@pytest.fixture
def system(spkmi, demo, tmp_path):
    """A copy of the demo's system, with its model M7000 enrolled as `SPEAKER`."""
    directory = shutil.copytree(demo / "exp/system", tmp_path / "moved")
    spkmi("enroll", directory, SPEAKER, export_demo_audio(demo, "M7000", tmp_path))
    return directory


@pytest.fixture
def audio(demo, tmp_path):
    return export_demo_audio(demo, "5000", tmp_path)


def update_system_json(system, **changes):
    path = system / "system.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_llrs_match_fused_recipe_scores(spkmi, demo, system, audio, tmp_path):
    tests, scores = [audio, export_demo_audio(demo, "5002", tmp_path)], read_scores(demo / "exp/best/scores")
    rows = [line.split("\t") for line in spkmi("verify", "--c-miss", 99, system, SPEAKER, *tests).splitlines()]
    assert [float(row[2]) for row in rows] == pytest.approx([scores["M7000", test.stem] for test in tests], abs=1e-3)
    assert [row[3] for row in rows] == ["accept", "reject"]


def test_rejects_unknown_speaker(spkmi, system, audio):
    assert "enroll for bob" in spkmi.expect_error("verify", system, "bob", audio)


def test_rejects_silent_audio(spkmi, system, audio, tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(8000), 8000)
    assert "silent.wav" in spkmi.expect_error("verify", system, SPEAKER, audio, tmp_path / "silent.wav")


def test_rejects_speaker_of_another_system(spkmi, system, audio):
    entries = json.loads((system / "system.json").read_text())["parts"]
    update_system_json(system, parts=[entry | {"relevance": 4} for entry in entries])
    message = spkmi.expect_error("verify", system, SPEAKER, audio)
    assert SPEAKER in message
    assert "another system" in message


def test_rejects_newer_system_format(spkmi, system, audio):
    update_system_json(system, format=3)
    message = spkmi.expect_error("verify", system, SPEAKER, audio)
    assert "system.json" in message
    assert "upgrade spkmi" in message.lower()


def test_rejects_closed_set_system(spkmi, demo, tmp_path):
    soundfile.write(tmp_path / "a.wav", synthesize_speech(3, 16000), 16000)
    arguments = ["--speakers", tmp_path, demo / "timit/exp/system", "ann", tmp_path / "a.wav"]
    spkmi("enroll", *arguments)
    assert "closed-set" in spkmi.expect_error("verify", *arguments)
