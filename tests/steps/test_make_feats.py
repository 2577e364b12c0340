"""make_feats, its equivalence to the separate VAD and normalisation steps, and its stored settings."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import xxhash
from disturbances import CONCATENATED_DISTURBANCES
from support import read_fields, read_scores, read_scp, synthesize_speech, write_audio_directory, write_lines

from spkmi.dsp.augmentation import Augmentation
from spkmi.errors import InputError
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.io import audio, spool
from spkmi.pipeline import feature_extraction, make_feats
from spkmi.pipeline.make_feats import extract_augmented_features
from spkmi.runtime import checksums
from spkmi.runtime.jobs import Jobs
from spkmi.storage.features import Features

SETS = ("background", "enroll", "test")


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """The working directory, with the audio data directories SETS and their trials."""
    for name, voices, takes in zip(SETS, (range(6), (6, 7), (6, 7)), ((0, 1), (0,), (1,)), strict=True):
        write_audio_directory(
            tmp_path / name,
            {f"v{voice}-{take}": synthesize_speech(3, 8000, voice, take) for voice in voices for take in takes},
        )
    write_lines(tmp_path / "trials", (f"v{model} v{test}-1" for model in (6, 7) for test in (6, 7)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_separate_steps(spkmi, data, output_directory, *options):
    spkmi("make_feats", *options, data, f"{output_directory}_raw")
    spkmi("compute_vad", "--deviations", 4, f"{output_directory}_raw")
    spkmi("normalize_feats", f"{output_directory}_raw", output_directory)
    return output_directory


def extract_with_random_room(directory):
    """Return the archive bytes of the features in `directory` after augmentation."""
    features = Features.open(Path(directory))
    extract_augmented_features(features, Augmentation(random_room=True), Path("augmented"), Jobs())
    return Path("augmented/feats.ark").read_bytes()


def delete_stored_settings(directory):
    """Convert the description in `directory` to the form that spkmi 0.1 wrote."""
    path = Path(directory, "feats.ark.json")
    description = json.loads(path.read_text())
    del description["extraction"]
    path.write_text(json.dumps(description))


def test_segment_boundaries_match_kaldi(spkmi, tmp_path):
    samples = synthesize_speech(3)
    data = write_audio_directory(tmp_path / "data", {"call": samples, "unused": samples})
    write_lines(data / "segments", ["a-1 call 0.29 1.0", "b-1 call 2.0 -1"])
    write_lines(data / "utt2spk", ["a-1 a", "b-1 b"])
    spkmi("make_feats", data, tmp_path / "out")
    features = read_scp(tmp_path / "out/feats.scp")
    np.testing.assert_allclose(features["a-1"], CepstralExtractor().compute_features(samples[2320:8000]), atol=1e-4)
    np.testing.assert_allclose(features["b-1"], CepstralExtractor().compute_features(samples[16000:]), atol=1e-4)
    assert [row[0] for row in read_fields(tmp_path / "out/wav.scp")] == ["call"]
    assert read_fields(tmp_path / "out/utt2num_frames") == [["a-1", "70"], ["b-1", "99"]]


def test_command_line_overrides_config(spkmi, tmp_path):
    data = write_audio_directory(tmp_path / "data", {"a-1": synthesize_speech()})
    lines = ["# comment", "--num-ceps=5  # few", "--delta-order=0", "--use-energy=false"]
    spkmi("make_feats", "--config", write_lines(tmp_path / "conf", lines), "--delta-order", 1, data, data)
    assert read_scp(data / "feats.scp")["a-1"].shape == (199, 10)


def test_normalization_option_matches_separate_steps(spkmi, corpus):
    run_separate_steps(spkmi, "background", "separate")
    spkmi("make_feats", "--deviations", 4, "--normalization", "cmvn", "background", "fused")
    for name in ("feats.ark", "feats.ark.notes"):
        assert (corpus / "fused" / name).read_bytes() == (corpus / "separate" / name).read_bytes()
    assert Features.open(corpus / "fused").spec == Features.open(corpus / "separate").spec


def test_normalization_option_replaces_normalize_feats_output(spkmi, corpus):
    run_separate_steps(spkmi, "background", "out")
    assert "exists" in spkmi.expect_error("make_feats", "background", "out")
    command = ["make_feats", "--deviations", 4, "--normalization", "cmvn", "background", "out"]
    assert "up to date" not in spkmi(*command)
    assert "up to date" in spkmi(*command)


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--deviations", 3], "--normalization"), (["--normalization", "cmn", "--use-energy", "false"], "--use-energy")],
)
def test_inconsistent_vad_options_are_rejected(spkmi, tmp_path, options, expected):
    assert expected in spkmi.expect_error("make_feats", *options, tmp_path, tmp_path / "out")


def test_compression_halves_archive_and_preserves_scores(spkmi, corpus):
    def run_recipe(compress):
        for name in SETS:
            spkmi("make_feats", "--normalization", "cmvn", "--compress", compress, name, f"{compress}/{name}")
        spkmi("train_ubm", "--num-gauss", 4, f"{compress}/background", compress)
        spkmi("adapt_map", compress, f"{compress}/enroll", compress)
        spkmi("score_trials", compress, f"{compress}/test", "trials", f"{compress}/scores")
        return (corpus / compress / "test/feats.ark").stat().st_size, read_scores(corpus / compress / "scores")

    (uncompressed_size, expected), (compressed_size, actual) = run_recipe("false"), run_recipe("true")
    assert compressed_size < 0.51 * uncompressed_size
    assert actual == pytest.approx(expected, abs=1e-3)


def test_summary_counts_removed_tone_and_vad_excludes_it(spkmi, tmp_path, rng):
    clean = 0.3 * synthesize_speech(8).astype(np.float32)
    recordings = {"clean": clean, "beep": CONCATENATED_DISTURBANCES["beep"](clean, rng)}
    data = write_audio_directory(
        tmp_path / "data", {name: samples.astype(np.int16) for name, samples in recordings.items()}
    )
    assert "tones from 1" in spkmi("make_feats", data, tmp_path / "raw")
    spkmi("compute_vad", tmp_path / "raw")
    vad = read_scp(tmp_path / "raw/vad.scp")
    assert not vad["beep"][:100].any()
    assert np.mean(vad["beep"][100:] == vad["clean"]) > 0.98


def test_noise_only_utterance_is_listed_in_no_speech(spkmi, tmp_path, rng):
    data = write_audio_directory(
        tmp_path / "data", {"clean": synthesize_speech(8), "hiss": rng.normal(0, 9, 40_000).astype(np.int16)}
    )
    assert read_fields(run_separate_steps(spkmi, data, tmp_path / "out") / "no_speech") == [["hiss", "hiss"]]


@pytest.mark.parametrize("options", [[], ["--normalization", "cmvn"]])
def test_long_recording_gives_same_features_in_blocks(spkmi, tmp_path, monkeypatch, options):
    data = write_audio_directory(tmp_path / "data", {"a-1": synthesize_speech(9), "b-1": synthesize_speech(2)})
    spkmi("make_feats", *options, data, tmp_path / "expected")
    monkeypatch.setattr(feature_extraction, "_MAX_IN_MEMORY_SECONDS", 4)
    monkeypatch.setattr(feature_extraction, "_BLOCK_SECONDS", 4)
    monkeypatch.setattr(feature_extraction, "FRAMES_PER_BLOCK", 170)
    spkmi("make_feats", *options, data, tmp_path / "actual")
    for name in ("feats.ark", "feats.ark.notes"):
        assert (tmp_path / "actual" / name).read_bytes() == (tmp_path / "expected" / name).read_bytes()


@pytest.mark.parametrize("template", ["{0}", "spkmi decode_audio --rate 16000 {0} {0} |"])
def test_spooled_recording_gives_identical_archive(spkmi, tmp_path, monkeypatch, template):
    data = tmp_path / "data"
    write_lines(data / "wav.scp", ["call " + template.format(tmp_path / "call.flac")])
    write_lines(data / "segments", ["a-1 call 0 1.5", "a-2 call 1.2 4.1", "a-3 call 4 -1"])
    write_lines(data / "utt2spk", ["a-1 a", "a-2 a", "a-3 a"])
    soundfile.write(tmp_path / "call.flac", np.pad(synthesize_speech(5.3, 44100), 9000), 44100)
    spkmi("make_feats", data, tmp_path / "expected")
    monkeypatch.setattr(spool, "_MAX_ARRAY_SAMPLES", 1000)
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 1000)
    monkeypatch.setattr(audio, "_BLOCK_SECONDS", 2)
    monkeypatch.setattr(make_feats, "_MAX_FRAMES_IN_MEMORY", 200)
    spkmi("make_feats", data, tmp_path / "actual")
    for name in ("feats.ark", "feats.ark.notes"):
        assert (tmp_path / "actual" / name).read_bytes() == (tmp_path / "expected" / name).read_bytes()


def test_archive_checksum_is_computed_without_reading_archive(spkmi, tmp_path, monkeypatch):
    write_audio_directory(
        tmp_path / "data",
        {
            "a-1": np.tile(synthesize_speech(2), 30),
            "a-2": synthesize_speech(1),
            "b-1": np.tile(synthesize_speech(3), 20),
        },
    )
    read_paths, read_checksum = [], checksums._read_checksum
    monkeypatch.setattr(checksums, "_read_checksum", lambda path: read_paths.append(str(path)) or read_checksum(path))
    spkmi("make_feats", tmp_path / "data", tmp_path / "raw")
    stored_checksum = json.loads((tmp_path / "raw/feats.ark.json").read_text())["archive"]
    assert stored_checksum == "xxh3-" + xxhash.xxh3_128_hexdigest((tmp_path / "raw/feats.ark").read_bytes())
    assert read_paths and not [path for path in read_paths if path.endswith(".ark")]


def test_temporary_augmentation_matches_stored_copies(spkmi, corpus):
    for name in SETS:
        spkmi("make_feats", "--deviations", 4, "--normalization", "cmvn", name, f"{name}_norm")
    spkmi("train_ubm", "--num-gauss", 4, "background_norm", "ubm")
    spkmi("adapt_map", "ubm", "enroll_norm", "ubm")
    rooms = run_separate_steps(spkmi, "background", "rooms", "--random-room")
    speeds = run_separate_steps(spkmi, "background", "speeds", "--random-speed")

    def score_trials(directory, session_options, cohort_options):
        spkmi("fit_sessions", *session_options, "ubm", "background_norm", directory)
        options = ["--method", "cosine", "--sessions", directory, "--cohort", *cohort_options]
        summary = spkmi("score_trials", *options, "ubm", "test_norm", "trials", f"{directory}/scores")
        spkmi("normalize_scores", f"{directory}/scores", f"{directory}/normalized")
        return summary, read_scores(corpus / directory / "normalized")

    temporary = "temporary", ["--random-room", "true"], ["background_norm", "--random-speed", "true"]
    assert score_trials(*temporary)[1] == score_trials("stored", ["--copies", rooms], [speeds])[1]
    assert not list((corpus / "temporary").rglob("*.ark"))
    assert "up to date" in score_trials(*temporary)[0]


@pytest.mark.parametrize("has_stored_settings", [True, False])
@pytest.mark.parametrize(
    "options",
    [["--channel", 0], ["--channel", 1, "--random-channel", "--compress"], ["--channel", 1, "--random-speed"]],
)
def test_augmented_copy_keeps_settings_without_provenance_record(
    spkmi, tmp_path, monkeypatch, options, has_stored_settings
):
    monkeypatch.chdir(tmp_path)
    stereo = {
        f"a-{take}": np.column_stack([synthesize_speech(2, 8000, voice, take) for voice in (0, 1)]) for take in range(6)
    }
    write_audio_directory(tmp_path / "data", stereo)
    command = ["make_feats", *options, "--normalization", "warp", "--deviations", 3, "--num-ceps", 12, "data"]
    spkmi(*command, "original")
    spkmi(*command, "expected", "--random-room")
    shutil.rmtree("original/.spkmi")
    if not has_stored_settings:
        delete_stored_settings("original")
    assert extract_with_random_room("original") == Path("expected/feats.ark").read_bytes()


def test_augmentation_rejects_features_without_vad(spkmi, corpus):
    spkmi("make_feats", "test", "raw")
    with pytest.raises(InputError, match=r"raw.*--normalization"):
        extract_with_random_room("raw")


def test_augmentation_rejects_features_that_differ_from_audio(spkmi, corpus):
    spkmi("make_feats", "--normalization", "cmvn", "test", "stale")
    delete_stored_settings("stale")
    shutil.copy("enroll/v7-0.wav", "test/v7-1.wav")
    with pytest.raises(InputError, match=r"stale.*--normalization"):
        extract_with_random_room("stale")
