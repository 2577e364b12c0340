"""make_feats gives any valid encoding the features of a 16-bit WAV file, and names the file that it rejects."""

import os

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly
from support import (
    encode_sphere,
    patch_wav_size,
    read_fields,
    read_lines,
    read_scp,
    run_checked,
    synthesize_speech,
    write_audio_directory,
    write_lines,
)

SAMPLES = synthesize_speech()


@pytest.fixture
def data(tmp_path):
    return write_audio_directory(tmp_path / "data", {"a-clean": SAMPLES, "a-other": SAMPLES})


def extract_features(spkmi, data, *options):
    spkmi("make_feats", *options, data, data / "out")
    return read_scp(data / "out/feats.scp").values()


@pytest.mark.parametrize(
    ("audio_format", "subtype"),
    [
        ("WAV", "PCM_24"),
        ("WAV", "PCM_32"),
        ("WAV", "FLOAT"),
        ("WAVEX", "PCM_16"),
        ("FLAC", "PCM_24"),
        ("NIST", "PCM_16"),
        ("AIFF", "PCM_24"),
    ],
)
def test_sample_formats_share_one_scale(spkmi, data, audio_format, subtype):
    soundfile.write(data / "a-other.wav", SAMPLES / 32768, 8000, subtype, format=audio_format)
    np.testing.assert_allclose(*extract_features(spkmi, data), atol=1e-4)


def test_mu_law_wav_matches_pcm(spkmi, data):
    soundfile.write(data / "a-other.wav", SAMPLES, 8000, "ULAW")
    soundfile.write(data / "a-clean.wav", soundfile.read(data / "a-other.wav", dtype="int16")[0], 8000)
    np.testing.assert_allclose(*extract_features(spkmi, data), atol=1e-4)


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 0x7FFFFFFF])
@pytest.mark.parametrize("template", ["{}", "cat {} |"])
def test_streamed_wav_matches_complete_file(spkmi, data, size, template):
    (data / "a-other.wav").write_bytes(patch_wav_size(data / "a-clean.wav", size))
    write_lines(data / "wav.scp", [f"a-clean {data}/a-clean.wav", "a-other " + template.format(data / "a-other.wav")])
    np.testing.assert_allclose(*extract_features(spkmi, data), atol=1e-4)


@pytest.mark.parametrize("template", ["{}", "cat {} |"])
def test_adjacent_entries_may_share_file(spkmi, data, template):
    write_lines(data / "wav.scp", (f"{key} " + template.format(data / "a-clean.wav") for key in ("a-clean", "a-other")))
    np.testing.assert_allclose(*extract_features(spkmi, data), atol=1e-4)


def test_higher_rate_is_resampled_and_logged(spkmi, data):
    soundfile.write(data / "a-other.wav", resample_poly(SAMPLES / 32768, 441, 80), 44100, "FLOAT")
    clean, other = extract_features(spkmi, data)
    assert np.abs(clean - other).mean() < 0.02
    assert "resampled 1 recordings from 44100 Hz" in (data / "out/log/make_feats.log").read_text()


def test_segment_may_exceed_recording_by_half_second(spkmi, data):
    write_lines(data / "segments", ["a-clean a-clean 1 2", "a-other a-other 1 2.5"])
    np.testing.assert_allclose(*extract_features(spkmi, data), atol=1e-4)


def test_channel_option_selects_channel(spkmi, data):
    for name, other in (("a-clean", SAMPLES), ("a-other", SAMPLES[::-1])):
        soundfile.write(data / f"{name}.wav", np.column_stack([other, SAMPLES]), 8000)
    np.testing.assert_allclose(*extract_features(spkmi, data, "--channel", 1), atol=1e-4)


def write_truncated_flac(path):
    soundfile.write(path, SAMPLES, 8000, format="FLAC")
    path.write_bytes(path.read_bytes()[:9000])


FAULTS = {
    "truncated wav": (lambda path: path.write_bytes(path.read_bytes()[:9000]), "truncated"),
    "truncated flac": (write_truncated_flac, "truncated|cannot be decoded"),
    "truncated sphere": (
        lambda path: path.write_bytes(encode_sphere(SAMPLES.tobytes(), len(SAMPLES) + 1)),
        "truncated",
    ),
    "huge sphere": (lambda path: path.write_bytes(encode_sphere(SAMPLES.tobytes(), 10**15)), "truncated"),
    "empty": (lambda path: path.write_bytes(b""), "empty"),
    "no samples": (lambda path: soundfile.write(path, SAMPLES[:0], 8000), "no samples"),
    "not audio": (lambda path: path.write_text("<html>Not found</html>"), "cannot be decoded"),
    "other format": (lambda path: soundfile.write(path, SAMPLES, 8000, format="VOC"), "cannot be decoded"),
    "absent": (lambda path: path.unlink(), "No such file"),
    "stereo": (lambda path: soundfile.write(path, np.column_stack([SAMPLES, SAMPLES]), 8000), "--channel"),
    "low rate": (lambda path: soundfile.write(path, SAMPLES, 6000), "6000 Hz"),
    "huge rate": (lambda path: soundfile.write(path, SAMPLES, 2_000_000_001), "limit"),
    "nan": (lambda path: soundfile.write(path, np.full(900, np.nan), 8000, "FLOAT"), "NaN"),
    "unscaled floats": (lambda path: soundfile.write(path, SAMPLES.astype(float), 8000, "FLOAT"), "outside ±1"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_audio_is_rejected_and_output_is_preserved(spkmi, data, fault):
    before = list(extract_features(spkmi, data))
    damage_file, causes = FAULTS[fault]
    damage_file(data / "a-other.wav")
    message = spkmi.expect_error("make_feats", data, data / "out")
    assert "a-other" in message
    assert any(cause in message for cause in causes.split("|"))
    assert "\n" not in message
    np.testing.assert_array_equal(list(read_scp(data / "out/feats.scp").values()), before)


@pytest.mark.parametrize("command", ["cat {}; exit 3 |", "(cat {}; exit 3) | cat |"])
def test_pipe_failure_after_output_is_rejected(spkmi, data, command):
    write_lines(data / "wav.scp", [f"a-clean {data}/a-clean.wav", "a-other " + command.format(data / "a-other.wav")])
    assert "status 3" in spkmi.expect_error("make_feats", data, data / "out")


@pytest.mark.parametrize(
    ("table", "lines", "expected"),
    [
        ("segments", ["a-clean a-clean 0 1", "a-other a-other 1 2.6"], "a-other"),
        ("segments", ["a-clean a-clean 0 1", "a-other a-other 2.1 2.3"], "a-other"),
        ("segments", ["a-clean a-clean 0 1", "a-other a-other 1 0.5"], "line 2"),
        ("segments", ["a-clean a-clean 0 1", "a-other a-other 0,5 1"], "line 2"),
        ("segments", ["old-1 old 0 1"], "segments"),
        ("segments", ["a-clean old 0 1", "a-other old 1 2"], "line 1"),
        ("utt2spk", ["a-clean a", "a-other a", "a-clean b"], "line 3"),
        ("utt2spk", ["a-clean a", "a-other John Smith"], "line 2"),
        ("utt2spk", ["a-clean a"], "a-other"),
        ("wav.scp", ["a-clean x", "a-other y", "a-other z"], "line 3"),
    ],
)
def test_inconsistent_tables_are_rejected(spkmi, data, table, lines, expected):
    write_lines(data / table, lines)
    assert expected in spkmi.expect_error("make_feats", data, data / "out")


def test_bad_recordings_are_handled_alike_for_any_job_count(spkmi, tmp_path):
    data = write_audio_directory(
        tmp_path / "data", {f"s{n % 3}-{n}": synthesize_speech(0.5, take=n) for n in range(12)}
    )
    bad_utterances = ["s0-0", "s1-7", "s2-11"]
    for name in bad_utterances:
        (data / f"{name}.wav").write_bytes(b"RIFF")
    assert all(
        f"utterance {name}:" in spkmi.expect_error("make_feats", data, tmp_path / "out") for name in bad_utterances
    )
    for count in (1, 4):
        spkmi("make_feats", "--skip-bad", "true", "--nj", count, data, tmp_path / f"out{count}")
        assert [row[0] for row in read_fields(tmp_path / f"out{count}/no_speech")] == bad_utterances
    assert (tmp_path / "out1/feats.ark").read_bytes() == (tmp_path / "out4/feats.ark").read_bytes()


def test_changed_audio_behind_pipe_is_detected(spkmi, data):
    write_lines(data / "wav.scp", [f"a-clean {data}/a-clean.wav", f"a-other cat '{data}/a-other.wav' |"])
    np.testing.assert_allclose(*extract_features(spkmi, data), atol=1e-4)
    assert "up to date" in spkmi("make_feats", data, data / "out")
    soundfile.write(data / "a-other.wav", SAMPLES[::-1], 8000)
    assert not np.allclose(*extract_features(spkmi, data), atol=0.1)


@pytest.mark.parametrize("locale", [{"LC_ALL": "C"}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}])
def test_non_ascii_paths_work_in_c_locale(tmp_path, locale):
    write_audio_directory(tmp_path / "my vöices/Zoë 字", {"take 1": SAMPLES})
    run_checked("spkmi", "prepare_folder", tmp_path / "my vöices", tmp_path / "däta", env=locale)
    run_checked("spkmi", "make_feats", tmp_path / "däta", tmp_path / "däta", env=locale)
    assert read_lines(tmp_path / "däta/utt2num_frames") == ["Zoë_字-take_1 199"]


def test_non_utf8_file_name_is_rejected(spkmi, tmp_path):
    (tmp_path / "voices/a").mkdir(parents=True)
    try:
        (tmp_path / "voices/a" / os.fsdecode(b"caf\xe9.wav")).touch()
    except OSError:
        pytest.skip("this file system allows no such name")
    assert "caf" in spkmi.expect_error("prepare_folder", tmp_path / "voices", tmp_path / "data")


def test_missing_program_is_not_skipped(spkmi, data):
    write_lines(data / "wav.scp", [f"a-clean {data}/a-clean.wav", "a-other no-such-decoder x |"])
    assert "status 127" in spkmi.expect_error("make_feats", "--skip-bad", "true", data, data / "out")


def test_identify_counts_skipped_test_as_error(spkmi, labelled):
    first, *other_lines = read_lines(labelled / "test/wav.scp")
    write_lines(labelled / "test/wav.scp", [f"{first.split()[0]} absent.wav", *other_lines])
    assert "absent.wav" in spkmi.expect_error("sample_frames", labelled / "test", labelled / "frames")
    spkmi("sample_frames", "--skip-bad", "true", labelled / "test", labelled / "frames")
    spkmi("sample_frames", labelled / "train", labelled / "grid")
    spkmi("train_speaker_gmms", labelled / "grid", labelled / "gmms")
    assert "(1 of 24 tests)" in spkmi("identify", labelled / "gmms", labelled / "frames", labelled / "out")
