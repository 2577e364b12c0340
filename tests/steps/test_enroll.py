import numpy as np
import pytest
import soundfile
from support import synthesize_speech

import spkmi as api
from spkmi.inference.packaged_system import PackagedSystem


@pytest.fixture
def enroll(demo, tmp_path):
    """The command line of enroll up to the speaker. It also writes a.wav, b.wav and muted.wav."""
    for name, samples in (
        ("a", synthesize_speech(3)),
        ("b", synthesize_speech(3, take=1)),
        ("muted", np.zeros(8000, np.int16)),
    ):
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000)
    return ["enroll", "--speakers", tmp_path, demo / "exp/system"]


def test_existing_speaker_requires_overwrite(spkmi, enroll, tmp_path):
    spkmi(*enroll, "ann", tmp_path / "a.wav")
    assert "--overwrite true" in spkmi.expect_error(*enroll, "ann", tmp_path / "a.wav")


def test_speaker_names_are_compared_in_nfc(spkmi, enroll, tmp_path):
    spkmi(*enroll, "Zo\xeb", tmp_path / "a.wav")
    (tmp_path / "Zo%C3%AB.npz").rename(tmp_path / "Zoe%CC%88.npz")
    for name in ("Zo\xeb", "Zoe\u0308"):
        assert "--overwrite true" in spkmi.expect_error(*enroll, name, tmp_path / "a.wav")


def test_rejects_file_as_speaker_name(spkmi, enroll, tmp_path):
    message = spkmi.expect_error(*enroll, tmp_path / "a.wav", tmp_path / "b.wav")
    assert "<speaker>" in message
    assert "a.wav" in message


def test_rejects_half_unusable_recordings(spkmi, enroll, tmp_path):
    message = spkmi.expect_error(*enroll, "ann", tmp_path / "a.wav", tmp_path / "muted.wav")
    assert "muted.wav" in message
    assert "no speech" in message


def test_skips_minority_of_unusable_recordings(spkmi, enroll, tmp_path):
    *usable, muted = sorted(tmp_path.glob("*.wav"))
    spkmi(*enroll, "mixed", *usable, muted)
    assert "muted.wav" in spkmi.warnings
    spkmi(*enroll, "usable", *usable)
    actual, expected = (api.SpeakerModel.load(tmp_path / f"{name}.npz").models for name in ("mixed", "usable"))
    assert all(map(np.array_equal, actual, expected, strict=True))


def test_concurrent_enrollment_keeps_first_model(spkmi, enroll, tmp_path, monkeypatch):
    enroll_speaker = PackagedSystem.enroll_speaker

    def enroll_after_concurrent_save(system, recordings):
        api.SpeakerModel([np.ones((2, 2), np.float32)], "concurrent").save(tmp_path / "ann.npz")
        return enroll_speaker(system, recordings)

    monkeypatch.setattr(PackagedSystem, "enroll_speaker", enroll_after_concurrent_save)
    assert "--overwrite true" in spkmi.expect_error(*enroll, "ann", tmp_path / "a.wav")
    assert api.SpeakerModel.load(tmp_path / "ann.npz").system_identity == "concurrent"
