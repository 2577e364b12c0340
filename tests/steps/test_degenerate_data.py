"""Valid but degenerate data gives finite results in a sequence of steps."""

import json

import kaldiio
import numpy as np
import pytest
from support import (
    read_lines,
    read_scores,
    read_scp,
    synthesize_speech,
    write_audio_directory,
    write_feature_directory,
    write_lines,
)

from spkmi.io.kaldi_gmm import read_gmm


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_silent_clipped_and_short_recordings_give_finite_or_neutral_scores(spkmi, tmp_path):
    silence = np.zeros(16000, np.int16)
    recordings = {
        "a-padded": np.concatenate([silence, synthesize_speech(), silence]),
        "b-clipped": np.clip(synthesize_speech(voice=1) * 50.0, -32768, 32767).astype(np.int16),
        "c-silent": silence,
        "d-short": synthesize_speech()[4000:4400],
        "e-subframe": synthesize_speech()[:100],
        "f-normal": synthesize_speech(voice=2),
    }
    # The tests are reversed in time, so that they are not leaks.
    for name, direction in (("enroll", 1), ("test", -1)):
        data = write_audio_directory(
            tmp_path / f"{name}_audio", {key: samples[::direction] for key, samples in recordings.items()}
        )
        spkmi("make_feats", data, "raw")
        spkmi("compute_vad", "raw")
        spkmi("normalize_feats", "raw", name)
    spkmi("train_ubm", "--num-gauss", 64, "enroll", "exp/ubm")
    spkmi("adapt_map", "exp/ubm", "enroll", "exp/models")
    trials = [f"{model} {test} {'' if model == test[0] else 'non'}target" for model in "abcdef" for test in recordings]
    spkmi("score_trials", "exp/models", "test", write_lines(tmp_path / "trials", trials), "scores")
    scores = read_scores(tmp_path / "scores")
    assert np.isfinite(list(scores.values())).all()
    assert all((score == 0) == (model in "cde" or test[0] in "cde") for (model, test), score in scores.items())
    assert json.loads(spkmi("compute_metrics", "--json", "trials", "scores"))["targets"] == 6

    spkmi("rank_features", "enroll", "exp/selection/mrmr-60")
    options = ["--num-gauss", 4, "--systems", "mrmr-60", "--dims", 3]
    spkmi("sweep_features", *options, "enroll", "enroll", "test", "trials", "exp")
    spkmi("report_selection", ".", "exp")
    no_speech_cell = '<td class="number">3</td></tr>'
    assert no_speech_cell in (tmp_path / "exp/report.html").read_text(encoding="utf-8")


def test_constant_column_and_single_frame_speaker_give_finite_models(spkmi, voices):
    matrices = read_scp(voices / "background/feats.scp")
    matrices["single-1"] = matrices["s0-background0"][:1]
    matrices = {key: np.insert(frames, 2, 1234.567, axis=1) for key, frames in matrices.items()}
    write_feature_directory(voices / "train", matrices)
    spkmi("rank_features", "train", "ranking")
    spkmi("fit_projection", "--method", "lda", "--num-gauss", 4, "train", "lda")
    spkmi("train_ubm", "--num-gauss", 8, "train", "ubm")
    spkmi("train_speaker_gmms", "train", "gmms")
    assert json.loads((voices / "ranking/information.json").read_text())["relevance"][2] == pytest.approx(0, abs=1e-9)
    assert np.isfinite(kaldiio.load_mat("lda/transform.mat")).all()
    assert np.isfinite(read_gmm(voices / "ubm/final.dubm").coefficients).all()
    write_feature_directory(voices / "suffixes", {key: frames[-200:] for key, frames in matrices.items()})
    assert "0.00% (0 of 19 tests)" in spkmi("identify", "gmms", "suffixes", "out")


def test_variance_is_accurate_for_100_million_frames_with_large_mean(spkmi, tmp_path, rng):
    frames = rng.normal([30_000, -5], [1, 0.01], (1_000_000, 2)).astype(np.float32)
    (line,) = read_lines(write_feature_directory(tmp_path, {"u": frames}) / "feats.scp")
    write_lines(tmp_path / "feats.scp", (f"{index}{line}" for index in range(100)))
    write_lines(tmp_path / "utt2spk", (f"{index}u s" for index in range(100)))
    assert "100000000 frames" in spkmi("train_ubm", "--num-gauss", 1, "--num-iters", 1, tmp_path, "ubm")
    gmm = read_gmm(tmp_path / "ubm/final.dubm")
    np.testing.assert_allclose(gmm.variances[0], frames.var(axis=0, dtype=float), rtol=1e-4)
