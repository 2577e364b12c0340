import json
from dataclasses import replace

import kaldiio
import numpy as np
import pytest
from support import draw_frames, make_random_gmm, read_lines, write_feature_directory, write_lines


def write_sessions(path, draw_utterance, session_count=2):
    """Write 8 speakers with 3 utterances per session, each from `draw_utterance(speaker, session)`."""
    matrices = {
        f"s{speaker}-{session}_{take}": draw_utterance(speaker, session)
        for speaker in range(8)
        for session in range(session_count)
        for take in range(3)
    }
    write_lines(path / "utt2session", (f"{key} {key.partition('_')[0]}" for key in matrices))
    return write_feature_directory(path, matrices)


def run_choice(spkmi, data, use_vad="false"):
    spkmi("choose_normalization", "--use-vad", use_vad, data, data / "choice")
    choice = json.loads((data / "choice/choice.json").read_text())
    assert read_lines(data / "choice/method") == [choice["method"]]
    return choice


def test_session_offsets_select_cmvn(spkmi, tmp_path, rng):
    """Within a session, the offsets would identify the speaker."""
    gmm = make_random_gmm(rng, 4, 6)
    voices = [replace(gmm, means=gmm.means + rng.normal(0, 0.7, gmm.means.shape)) for _ in range(8)]
    offsets = rng.normal(0, 3, (8, 2, 6))
    write_sessions(
        tmp_path, lambda speaker, session: draw_frames(rng, voices[speaker], 400) + offsets[speaker, session]
    )
    choice = run_choice(spkmi, tmp_path)
    assert (choice["method"], choice["speaker_count"], choice["target_count"]) == ("cmvn", 8, 48)
    assert choice["eers"]["cmvn"] < 15 < 30 < choice["eers"]["none"]


def test_speaker_means_select_none(spkmi, tmp_path, rng):
    means = rng.normal(0, 1, (8, 4))
    choice = run_choice(spkmi, write_sessions(tmp_path, lambda speaker, _: rng.normal(means[speaker], 1, (200, 4))))
    assert choice["method"] == "none"
    assert choice["eers"]["none"] < 5 < 30 < choice["eers"]["cmvn"]


def test_frames_outside_the_vad_are_ignored(spkmi, tmp_path, rng):
    means, is_speech = rng.normal(0, 1, (8, 4)), np.arange(200) < 100
    write_sessions(tmp_path, lambda speaker, _: rng.normal(means[speaker] * ~is_speech[:, None], 1))
    masks = {line.split()[0]: is_speech.astype(np.float32) for line in read_lines(tmp_path / "utt2spk")}
    kaldiio.save_ark(str(tmp_path / "vad.ark"), masks, scp=str(tmp_path / "vad.scp"))
    assert run_choice(spkmi, tmp_path)["eers"]["none"] < 10 < 30 < run_choice(spkmi, tmp_path, "true")["eers"]["none"]


@pytest.mark.parametrize("has_sessions", [True, False])
def test_data_without_cross_session_trials_select_none(spkmi, tmp_path, rng, has_sessions):
    write_sessions(tmp_path, lambda *_: rng.normal(size=(50, 4)), session_count=1)
    if not has_sessions:
        (tmp_path / "utt2session").unlink()
    choice = run_choice(spkmi, tmp_path)
    assert (choice["method"], choice["eers"]) == ("none", {})


def test_equal_error_rates_select_cmvn(spkmi, tmp_path, rng):
    """Each speaker's frames are in two clusters around zero, so both methods separate the speakers."""
    axes = rng.choice([-2.0, 2.0], (8, 12))
    signs = np.resize([1, -1], (300, 1))
    choice = run_choice(spkmi, write_sessions(tmp_path, lambda speaker, _: rng.normal(signs * axes[speaker], 1)))
    assert choice["eers"]["none"] <= choice["eers"]["cmvn"]
    assert choice["method"] == "cmvn"
