"""Features whose front end, columns, VAD or normalisation differ from the model's are rejected."""

import shutil

import numpy as np
import pytest
from support import read_scp, synthesize_speech, write_audio_directory, write_feature_directory


@pytest.mark.parametrize(
    ("command", "conflict"),
    [
        (["make_feats", "--filter-scale", "mel", "audio"], "filter_scale mel against linear"),
        (["make_feats", "--delta-order", 1, "audio"], "40 columns against 60"),
        (["select_feats", "--columns", "1-3", "raw"], "c2 against c1"),
        (["normalize_feats", "--use-vad", "false", "raw"], "normalize_feats"),
    ],
)
def test_models_reject_features_with_different_spec(spkmi, tmp_path, make_scoring_command, command, conflict):
    recordings = {
        f"s{index}-{take}": synthesize_speech(voice=index, take=take) for index in range(3) for take in (0, 1)
    }
    spkmi("make_feats", write_audio_directory(tmp_path / "audio", recordings), "raw")
    spkmi("train_ubm", "--num-gauss", 2, "--columns", "0-2", "raw", "ubm")
    spkmi("adapt_map", "ubm", "raw", "models")
    spkmi("train_speaker_gmms", "--columns", "0-2", "raw", "gmms")
    spkmi(*command, "other")
    assert conflict in spkmi.expect_error(*make_scoring_command("other", "s0 s1-0"))
    assert conflict in spkmi.expect_error("adapt_map", "ubm", "other", "other_models")
    assert conflict in spkmi.expect_error("identify", "gmms", "other", "out")


def test_different_columns_of_external_features_are_rejected(spkmi, voices):
    spkmi("train_ubm", "--num-gauss", 2, "--columns", "0-2", "background", "ubm")
    spkmi("select_feats", "--columns", "3-5", "enroll", "other")
    assert "x3 against x0" in spkmi.expect_error("adapt_map", "ubm", "other", "models")


def test_models_of_replaced_ubm_are_rejected(spkmi, trained):
    spkmi("adapt_map", "ubm", "enroll", "ubm")
    spkmi("train_ubm", "--num-gauss", 4, "--seed", 1, "background", "ubm")
    message = spkmi.expect_error("score_trials", "ubm", "test", "trials", "new_scores")
    assert "UBM" in message
    assert "adapt_map" in message


def test_features_without_models_vad_are_rejected(spkmi, enrolled, write_segment_directory, make_scoring_command):
    spkmi("make_feats", write_segment_directory("test", 2, 4), "raw")
    spkmi("compute_vad", "raw")
    spkmi("normalize_feats", "--use-vad", "false", "raw", "norm")
    assert "no VAD against compute_vad --deviations 2" in spkmi.expect_error(*make_scoring_command("norm", "a t"))


def test_features_with_different_vad_threshold_are_rejected(spkmi, enrolled, write_segment_directory):
    spkmi("make_feats", write_segment_directory("test", 2, 4), "raw")
    spkmi("compute_vad", "--deviations", 4, "raw")
    spkmi("normalize_feats", "raw", "norm")
    assert "--deviations 4 against" in spkmi.expect_error("adapt_map", "ubm", "norm", "other_models")


def test_external_features_with_different_vad_threshold_are_rejected(spkmi, voices):
    for name, deviations in (("background", 2), ("enroll", 1)):
        spkmi("compute_vad", "--energy-column", 0, "--deviations", deviations, name)
        spkmi("normalize_feats", name, f"{name}_norm")
    spkmi("train_ubm", "--num-gauss", 2, "background_norm", "ubm")
    assert "--deviations 1" in spkmi.expect_error("adapt_map", "ubm", "enroll_norm", "models")


def test_external_copy_with_same_vad_is_accepted(spkmi, enrolled, write_segment_directory, make_scoring_command):
    spkmi("make_feats", write_segment_directory("test", 2, 4), "raw")
    write_feature_directory(enrolled / "copy", read_scp(enrolled / "raw/feats.scp"))
    spkmi("compute_vad", "--energy-column", 19, "copy")
    spkmi("normalize_feats", "copy", "norm")
    spkmi(*make_scoring_command("norm", "a t"))


def test_moments_detect_normalization_conflict_without_stored_spec(spkmi, enrolled, make_scoring_command):
    write_audio_directory(enrolled / "test", {f"a-{take}": synthesize_speech(take=take) for take in (1, 2, 3)})
    spkmi("make_feats", "test", "test_raw")
    raw_matrices = read_scp(enrolled / "test_raw/feats.scp")
    all_frames = np.concatenate(list(raw_matrices.values()))
    mean, std = all_frames.mean(axis=0), all_frames.std(axis=0)
    normalized_matrices = {key: (frames - mean) / std for key, frames in raw_matrices.items()}
    write_feature_directory(enrolled / "raw", raw_matrices)
    write_feature_directory(enrolled / "other_channel", {key: frames + std for key, frames in raw_matrices.items()})
    write_feature_directory(enrolled / "speaker_cmvn", normalized_matrices)
    write_feature_directory(enrolled / "short", {"a-1": normalized_matrices["a-1"][40:100]})
    spkmi("train_ubm", "--num-gauss", 2, "enroll_raw", "raw_ubm")
    for name in ("ubm", "raw_ubm"):
        (enrolled / f"kaldi_{name}").mkdir()
        shutil.copy(f"{name}/final.dubm", f"kaldi_{name}")

    for prefix in ("", "kaldi_"):
        for ubm, data in (("ubm", "raw"), ("raw_ubm", "speaker_cmvn")):
            assert "not normalised" in spkmi.expect_error("adapt_map", prefix + ubm, data, "out")
        for ubm, data in (("ubm", "speaker_cmvn"), ("ubm", "short"), ("raw_ubm", "other_channel")):
            spkmi("adapt_map", prefix + ubm, data, "out")
    assert "not normalised" in spkmi.expect_error("adapt_map", "kaldi_ubm", "test_raw", "out")
    assert "not normalised" in spkmi.expect_error(*make_scoring_command("raw", "a a-1"))
