"""Test utterances that share speech with a model's training data are rejected, and all others are accepted."""

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly
from support import (
    read_fields,
    read_lines,
    read_scp,
    synthesize_speech,
    write_audio_directory,
    write_feature_directory,
    write_lines,
)


def test_score_trials_rejects_only_trials_on_enrollment_utterance(spkmi, enrolled, make_scoring_command):
    assert "tests a-1 against" in spkmi.expect_error(*make_scoring_command("enroll_norm", "a a-1", "a b-1"))
    spkmi(*make_scoring_command("enroll_norm", "a b-1", "b a-1"))


def test_identify_rejects_enrollment_utterances(spkmi, enrolled):
    assert "test utterances a-1, b-1" in spkmi.expect_error("identify", "models", "enroll_norm", "out")


def test_augmented_copy_with_other_id_is_leak(spkmi, enrolled, make_normalized_features, make_scoring_command):
    write_audio_directory(enrolled / "copy", {"t": synthesize_speech(4)[:16000]})
    data = make_normalized_features("copy", "--random-channel", "true")
    assert "t (as a-1)" in spkmi.expect_error(*make_scoring_command(data, "a t"))


def assert_leak_result(spkmi, command, *, is_leak):
    """Assert that `command` reports t as a copy of a-1 if `is_leak`, and succeeds otherwise."""
    if is_leak:
        assert "t (as a-1)" in spkmi.expect_error(*command)
    else:
        spkmi(*command)


@pytest.mark.parametrize(("start", "is_leak"), [(1.5, True), (2, False)])
def test_segment_of_copied_recording_leaks_only_if_overlapping(
    spkmi, enrolled, write_segment_directory, make_normalized_features, make_scoring_command, start, is_leak
):
    soundfile.write("copy.flac", synthesize_speech(4), 8000)
    data = make_normalized_features(write_segment_directory("test", start, 4, "copy.flac"))
    assert_leak_result(spkmi, make_scoring_command(data, "a t"), is_leak=is_leak)


@pytest.mark.parametrize(("start", "is_leak"), [(1.5, True), (2, False)])
def test_segment_tables_leak_only_if_overlapping(spkmi, enrolled, write_segment_directory, start, is_leak):
    write_segment_directory("test", start, 4)
    assert_leak_result(spkmi, ["make_trials", "enroll", "test", "trials"], is_leak=is_leak)
    background = write_audio_directory(enrolled / "background", {"z": synthesize_speech(voice=5)})
    trials = write_lines(enrolled / "key", ["a t target", "b t nontarget"])
    options = ["--background", background, "--enroll", "enroll", "--test", "test", "--trials", trials]
    assert_leak_result(spkmi, ["prepare_own", *options, "prepared"], is_leak=is_leak)


def test_equal_id_with_different_audio_is_no_leak(spkmi, enrolled, make_normalized_features):
    write_audio_directory(
        enrolled / "test", {"a-1": synthesize_speech(take=1), "b-1": synthesize_speech(voice=1, take=1)}
    )
    spkmi("make_trials", "enroll", "test", "trials")
    spkmi("score_trials", "models", make_normalized_features("test"), "trials", "scores")
    assert len(read_lines(enrolled / "scores")) == 4


def test_digital_silence_is_no_leak(spkmi, tmp_path):
    silence = np.zeros(16000, np.int16)
    for take, name in enumerate(("enroll", "test")):
        write_audio_directory(tmp_path / name, {f"a-{name}": synthesize_speech(take=take), f"a-{name}_silent": silence})
        spkmi("make_feats", name, name)
    spkmi("train_speaker_gmms", "--num-gauss", 2, "enroll", "models")
    assert "of 2 tests" in spkmi("identify", "models", "test", "out")


@pytest.mark.parametrize("save_options", [{}, {"compression_method": 2}])
def test_external_copy_of_features_is_leak(spkmi, enrolled, make_scoring_command, save_options):
    write_feature_directory(
        enrolled / "copy", {"t": read_scp(enrolled / "enroll_norm/feats.scp")["a-1"]}, **save_options
    )
    assert "t (as a-1)" in spkmi.expect_error(*make_scoring_command("copy", "a t"))
    spkmi(*make_scoring_command("copy", "b t"))


def test_copies_are_detected_among_equal_length_utterances(spkmi, tmp_path, rng):
    enrollment, tests = ({f"a-{tag}{index:03}": rng.normal(size=(40, 3)) for index in range(300)} for tag in "et")
    tests |= {"a-t007": enrollment["a-e250"], "a-t200": enrollment["a-e001"]}
    spkmi("train_speaker_gmms", "--num-gauss", 2, write_feature_directory(tmp_path / "enroll", enrollment), "models")
    message = spkmi.expect_error("identify", "models", write_feature_directory(tmp_path / "test", tests), "out")
    assert "a-t007 (as a-e250), a-t200 (as a-e001)" in message
    assert message.count("(as ") == 2


def test_row_range_leaks_only_if_overlapping(spkmi, trained, make_scoring_command):
    location = dict(read_fields(trained / "enroll/feats.scp"))["s0-enroll0"]
    for name, row_range in (("first", "0:149"), ("second", "150:299"), ("middle", "100:199")):
        write_lines(trained / name / "feats.scp", [f"{name} {location}[{row_range}]"])
        write_lines(trained / name / "utt2spk", [f"{name} s0"])
    spkmi("adapt_map", "ubm", "first", "models")
    spkmi(*make_scoring_command("second", "s0 second"))
    assert "middle (as first)" in spkmi.expect_error(*make_scoring_command("middle", "s0 middle"))


@pytest.mark.parametrize("leaking_option", [["--sessions", "sessions"], ["--cohort", "leaked"]])
def test_renamed_test_in_nap_data_or_cohort_is_leak(spkmi, trained, make_scoring_command, leaking_option):
    matrices = read_scp(trained / "background/feats.scp") | {"s1-x": read_scp(trained / "test/feats.scp")["s0-test1"]}
    write_feature_directory(trained / "leaked", matrices)
    spkmi("fit_sessions", "--copies", "leaked", "ubm", "background", "sessions")
    options = ["--method", "cosine", *leaking_option]
    assert "s0-test1 (as s1-x)" in spkmi.expect_error(*make_scoring_command("test", "s0 s0-test1", options=options))
    spkmi(*make_scoring_command("test", "s0 s0-test0", options=options))


def test_identify_rejects_training_sentences_of_sampled_models_and_weights(spkmi, labelled, monkeypatch):
    monkeypatch.chdir(labelled)
    spkmi("sample_frames", "train", "grid")
    spkmi("train_speaker_gmms", "--num-gauss", 2, "grid", "models")
    for name in ("train", "test"):
        spkmi("make_feats", "--config", "grid/front_end.conf", name, f"{name}_feats")
    assert "models was made from" in spkmi.expect_error("identify", "models", "train_feats", "out")
    spkmi("train_ubm", "--num-gauss", 4, "train_feats", "regions")
    spkmi("fit_weights", "models", "regions", "train_feats", "test_feats", "all/phones.ctm", "weights")
    assert "weights was made from" in spkmi.expect_error(
        "identify", "--weights", "weights", "models", "test_feats", "out"
    )


@pytest.fixture
def enrollment_samples(spkmi, tmp_path, make_normalized_features):
    """The 8 kHz samples of a-1, the only utterance that the model a in ./models is enrolled on."""
    samples = synthesize_speech(5)
    write_audio_directory(tmp_path / "enroll", {"a-1": samples})
    spkmi("train_ubm", "--num-gauss", 2, make_normalized_features("enroll"), "ubm")
    spkmi("adapt_map", "ubm", "enroll_norm", "models")
    return samples


@pytest.mark.parametrize("change", ["resampled", "attenuated", "trimmed"])
def test_modified_copy_of_enrollment_is_leak(
    spkmi, tmp_path, enrollment_samples, make_normalized_features, make_scoring_command, change
):
    samples, sample_rate = {
        "resampled": (resample_poly(enrollment_samples / 32768, 2, 1), 16000),
        "attenuated": (enrollment_samples // 3, 8000),
        "trimmed": (enrollment_samples[:-800], 8000),
    }[change]
    write_audio_directory(tmp_path / "copy", {"t": samples}, sample_rate)
    assert "t (as a-1)" in spkmi.expect_error(*make_scoring_command(make_normalized_features("copy"), "a t"))


@pytest.mark.usefixtures("enrollment_samples")
def test_other_recording_of_same_speaker_is_no_leak(spkmi, tmp_path, make_normalized_features, make_scoring_command):
    recordings = {f"t{take}": synthesize_speech(5, take=take) for take in range(1, 9)}
    write_audio_directory(tmp_path / "test", recordings)
    spkmi(*make_scoring_command(make_normalized_features("test"), *(f"a {name}" for name in recordings)))


def test_models_and_features_without_fingerprint_files_are_scored(spkmi, enrolled, make_scoring_command):
    for name in ("models/means.ark.speech", "enroll_norm/feats.ark.notes"):
        (enrolled / name).unlink()
    spkmi(*make_scoring_command("enroll_norm", "a b-1"))
    assert len(read_lines(enrolled / "result")) == 1
