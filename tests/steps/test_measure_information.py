"""The measure_information command, on synthetic data with known speaker effects."""

import csv
import shutil

import kaldiio
import numpy as np
import pytest
from scipy.signal import butter, sosfilt
from support import (
    ROOT,
    read_scp,
    run_checked,
    synthesize_speech,
    write_audio_directory,
    write_feature_directory,
    write_lines,
)

from spkmi import InputError, speaker_information
from spkmi.pipeline.labeled_features import require_front_end
from spkmi.storage.features import Features

HEADER = ["name", "bits", "low", "high", "shuffled", "samples"]
PHONES = ["AH", "IY", "S", "M", "T", "N", "SIL"]


def read_table(path):
    with path.open(encoding="utf-8") as stream:
        reader = csv.DictReader(stream, delimiter="\t")
        assert reader.fieldnames[:6] == HEADER
        return {row["name"]: row for row in reader}


def read_bits(path, column="bits"):
    return {name: float(row[column]) for name, row in read_table(path).items()}


def find_best_row(path):
    return max((bits, name) for name, bits in read_bits(path).items() if not np.isnan(bits))[1]


def add_sessions(data):
    """Write utt2session in `data`. The session is the utterance id without its last character."""
    utterances = [line.split()[0] for line in (data / "utt2spk").read_text().splitlines()]
    write_lines(data / "utt2session", (f"{utterance} {utterance[:-1]}" for utterance in utterances))
    return data


def write_synthetic_data(path, rng, noise_column_count=2, speaker_count=24, draw_noise=None):
    """Write features whose speaker sets the mean of column 0 and the scale of 2, and whose session the mean of 1."""
    matrices = {}
    for speaker in range(speaker_count):
        speaker_mean, speaker_std = rng.normal(), rng.lognormal(0, 0.15)
        for session in "abc":
            session_mean = rng.normal(0, 2)
            for recording in range(3):
                matrix = (draw_noise or rng.standard_normal)((120, 3 + noise_column_count))
                matrix[:, :3] = matrix[:, :3] * [1, 1, speaker_std] + [speaker_mean, session_mean, 0]
                matrices[f"s{speaker:02}-{session}{recording}"] = matrix
    return add_sessions(write_feature_directory(path, matrices))


def test_only_speaker_columns_have_information(spkmi, rng, tmp_path):
    data, output = write_synthetic_data(tmp_path / "data", rng, noise_column_count=200), tmp_path / "out"
    write_lines(data / "feature_names", ["<mean> voice", "session", "std voice", *(f"n{n} noise" for n in range(200))])
    summary = spkmi("measure_information", data, output)
    features, groups = read_bits(output / "features.tsv"), read_bits(output / "groups.tsv")
    assert features.pop("<mean>") > features.pop("std") > 0.1
    assert max(*features.values(), groups["noise"]) < 0.04 < 0.5 < min(groups["voice"], groups["all"])
    assert all(max(read_bits(output / name, "shuffled").values()) < 0.04 for name in ("features.tsv", "groups.tsv"))
    assert (output / "features.tsv").read_text().split("\n")[0].split("\t") == HEADER
    page = (output / "report.html").read_text(encoding="utf-8")
    assert "group voice" in summary and "&lt;mean&gt;" in page and "<mean>" not in page
    assert "utt2session" not in page


def test_outputs_report_missing_sessions(spkmi, rng, tmp_path):
    data = write_synthetic_data(tmp_path / "data", rng)
    (data / "utt2session").unlink()
    assert "channel" in spkmi("measure_information", data, tmp_path / "out")
    assert read_table(tmp_path / "out/features.tsv")["x1"]["note"] == "includes the channel"
    assert "utt2session" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_estimates_are_robust_to_heavy_tails_and_outliers(spkmi, rng, tmp_path):
    def draw_noise(shape):
        return np.where(rng.random(shape) < 1e-3, -9999, rng.standard_cauchy(shape))

    spkmi("measure_information", write_synthetic_data(tmp_path / "data", rng, draw_noise=draw_noise), tmp_path / "out")
    bits = read_bits(tmp_path / "out/features.tsv")
    assert bits["x0"] > 0.15 and max(bits["x1"], bits["x3"], bits["x4"]) < 0.04


def test_vad_excludes_non_speech_frames(spkmi, rng, tmp_path):
    """Only the non-speech frames depend on the speaker."""
    is_speech = np.arange(100) < 50
    speaker_means = rng.normal(0, 3, 12)
    matrices = {
        f"s{speaker:02}-{session}0": rng.normal(size=(100, 1)) + speaker_means[speaker] * ~is_speech[:, None]
        for speaker in range(12)
        for session in "abcd"
    }
    data = add_sessions(write_feature_directory(tmp_path / "data", matrices))
    spkmi("measure_information", data, tmp_path / "out")
    assert read_bits(tmp_path / "out/features.tsv")["x0"] > 0.3
    decisions = dict.fromkeys(matrices, is_speech.astype(np.float32))
    kaldiio.save_ark(str(data / "vad.ark"), decisions, scp=str(data / "vad.scp"))
    spkmi("measure_information", data, tmp_path / "out")
    assert read_bits(tmp_path / "out/features.tsv")["x0"] < 0.04


def test_too_few_speakers_are_rejected(spkmi, rng, tmp_path):
    data = write_synthetic_data(tmp_path / "data", rng, speaker_count=7)
    message = spkmi.expect_error("measure_information", data, tmp_path / "out")
    assert "8 speakers" in message and "got 7" in message


def test_allow_too_little_marks_rows(spkmi, rng, tmp_path):
    data = write_synthetic_data(tmp_path / "data", rng, speaker_count=7)
    assert "too little data" in spkmi("measure_information", "--allow-too-little", data, tmp_path / "out")
    assert read_table(tmp_path / "out/features.tsv")["x0"]["note"] == "too little data"


def test_allow_too_little_accepts_one_vector_per_speaker(spkmi, rng, tmp_path):
    data = write_feature_directory(
        tmp_path / "data", {f"s{speaker}-0": rng.normal(size=(1, 3)) for speaker in range(30)}
    )
    assert "too little data" in spkmi("measure_information", "--allow-too-little", data, tmp_path / "out")


@pytest.mark.parametrize(("speaker_count", "is_absence_expected"), [(11, False), (60, True)])
def test_absence_requires_enough_speakers(spkmi, rng, tmp_path, speaker_count, is_absence_expected):
    keys = [f"s{speaker:02}-{session}0" for speaker in range(speaker_count) for session in "ab"]
    data = add_sessions(write_feature_directory(tmp_path / "data", {key: rng.normal(size=(800, 3)) for key in keys}))
    summary = spkmi("measure_information", data, tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    for text in (summary, page):
        assert ("absent" in text, "insufficient" in text) == (is_absence_expected, not is_absence_expected)
    assert (", inconclusive" in page) != is_absence_expected


def test_too_few_samples_are_reported_as_insufficient(spkmi, rng, tmp_path):
    matrices = {f"s{speaker}-{session}0": rng.normal(size=(1, 3)) for speaker in range(10) for session in "ab"}
    data = add_sessions(write_feature_directory(tmp_path / "data", matrices))
    assert "insufficient" in spkmi("measure_information", data, tmp_path / "out")
    assert read_table(tmp_path / "out/groups.tsv")["all"]["note"] == "too little data"


@pytest.fixture
def aligned_data(rng, tmp_path):
    """Return features and a CTM of 50 ms phones. M is rare with a strong speaker effect, AH common with a weak one."""
    matrices, lines, phone_means = {}, [], rng.normal(0, 3, (len(PHONES) + 1, 4))
    spellings = [*(f"{phone}{'1' * (phone == 'AH')}_I" for phone in PHONES), "ZH"]
    for speaker in range(16):
        speaker_shifts = np.zeros((len(PHONES) + 1, 4))
        speaker_shifts[[PHONES.index("M"), PHONES.index("AH")], 0] = rng.normal(0, [1.5, 0.35])
        for utterance in (f"s{speaker:02}-{session}0" for session in "abc"):
            phones = rng.choice(len(PHONES), 600, p=[0.4, 0.15, 0.15, 0.015, 0.1, 0.085, 0.1])
            phones[0] = len(PHONES)
            frame_means = (phone_means + speaker_shifts)[phones.repeat(5)]
            matrices[utterance] = frame_means + rng.normal(size=(3000, 4)) + rng.normal(0, 0.1, 4)
            lines += [f"{utterance} 1 {index / 20:.2f} 0.05 {spellings[phone]}" for index, phone in enumerate(phones)]
    return add_sessions(write_feature_directory(tmp_path / "data", matrices)), write_lines(tmp_path / "ctm", lines)


def test_phone_with_speaker_effect_ranks_first(spkmi, aligned_data, tmp_path):
    data, ctm = aligned_data
    assert " M (" in spkmi("measure_information", "--ctm", ctm, data, tmp_path / "out")
    path = tmp_path / "out/phones.tsv"
    equal, natural = read_bits(path), read_bits(path, "natural")
    assert equal["M"] > 0.25 and equal["M"] > 2 * equal["AH"]
    assert max(equal[phone] for phone in ("IY", "S", "T", "N")) < 0.04
    assert natural["M"] < equal["M"] and natural["AH"] > 2 * equal["AH"]
    assert read_table(path)["ZH"]["bits"] == "NaN" and read_table(path)["ZH"]["note"] == "too little data"
    assert "SIL" not in equal and read_bits(tmp_path / "out/classes.tsv")["pauses"] < 0.04


def test_microphone_moves_bits_but_not_compensated_bits(spkmi, aligned_data, rng, tmp_path):
    data, ctm = aligned_data
    responses = rng.normal(0, 3, (16, 4))
    matrices = {key: frames + responses[int(key[1:3])] for key, frames in read_scp(data / "feats.scp").items()}
    filtered = add_sessions(write_feature_directory(tmp_path / "filtered", matrices))
    spkmi("measure_information", "--ctm", ctm, data, tmp_path / "before")
    summary = spkmi("measure_information", "--ctm", ctm, filtered, tmp_path / "after")
    for name in ("phones.tsv", "classes.tsv"):
        for column in ("compensated", "compensated_low", "compensated_high"):
            expected, actual = (read_bits(tmp_path / run / name, column) for run in ("before", "after"))
            assert actual == pytest.approx(expected, abs=0.002, nan_ok=True)
    path = tmp_path / "after/phones.tsv"
    given, compensated, shuffled = (read_bits(path, name) for name in ("bits", "compensated", "compensated_shuffled"))
    assert compensated["S"] < 0.04 < 0.25 < compensated["M"] and given["S"] > 0.5
    assert np.nanmax(list(shuffled.values())) < 0.04
    assert not any(f" {name} (" in summary for name in ("S", "T", "N", "IY", "fricatives", "stops"))


def test_recording_gain_is_not_speaker_information(spkmi, rng, tmp_path):
    """Every speaker has the same noise source, and a gain of their own."""
    recordings = {
        f"s{speaker:02}-{session}0": gain * rng.normal(size=16000)
        for speaker, gain in enumerate(np.geomspace(0.003, 0.2, 16))
        for session in "abc"
    }
    data = add_sessions(write_audio_directory(tmp_path / "data", recordings))
    spkmi("make_feats", "--num-ceps", 0, "--num-filters", 6, "--delta-order", 0, data, data)
    spkmi("measure_information", "--sample-frames", 50, data, tmp_path / "relative")
    assert max(read_bits(tmp_path / "relative/features.tsv").values()) < 0.05
    features = read_scp(data / "feats.scp")
    absolute = speaker_information(features, {key: key[:3] for key in features}, sample_frames=50)
    assert absolute.bits.min() > 0.5


def test_result_is_independent_of_launcher(spkmi, aligned_data, tmp_path):
    data, ctm = aligned_data
    spkmi("measure_information", "--nj", 1, "--ctm", ctm, data, tmp_path / "local")
    launcher_options = ["--nj", 2, "--cmd", ROOT / "tests/runtime/launcher.sh"]
    run_checked("spkmi", "measure_information", *launcher_options, "--ctm", ctm, data, "launched", cwd=tmp_path)
    expected, actual = (tmp_path / name / "measurement.json" for name in ("local", "launched"))
    assert actual.read_bytes() == expected.read_bytes()


def test_ctm_requires_matching_frame_shift(spkmi, aligned_data, tmp_path):
    data, ctm = aligned_data
    matrices = {key: frames[::2] for key, frames in read_scp(data / "feats.scp").items()}
    decimated = write_feature_directory(tmp_path / "decimated", matrices)
    shutil.copy(data / "utt2session", decimated)
    assert "frame_shift" in spkmi.expect_error("measure_information", "--ctm", ctm, decimated, tmp_path / "out")
    write_lines(decimated / "frame_shift", [0.02])
    spkmi("measure_information", "--ctm", ctm, decimated, tmp_path / "out")
    assert find_best_row(tmp_path / "out/phones.tsv") == "M"


def test_ctm_rejects_features_after_vad(spkmi, aligned_data, tmp_path):
    data, ctm = aligned_data
    spkmi("compute_vad", "--energy-column", 0, data)
    spkmi("normalize_feats", data, tmp_path / "speech")
    assert "--use-vad false" in spkmi.expect_error(
        "measure_information", "--ctm", ctm, tmp_path / "speech", tmp_path / "out"
    )


def test_ctm_rejects_features_after_external_vad(spkmi, tmp_path):
    data, ctm = (
        write_audio_directory(tmp_path / "data", {"a-1": synthesize_speech()}),
        write_lines(tmp_path / "ctm", ["a-1 1 0 1 AA"]),
    )
    spkmi("make_feats", data, data)
    masks = {key: np.float32(np.arange(len(frames)) > 20) for key, frames in read_scp(data / "feats.scp").items()}
    kaldiio.save_ark(str(data / "vad.ark"), masks, scp=str(data / "vad.scp"))
    spkmi("normalize_feats", data, tmp_path / "speech")
    assert "--use-vad false" in spkmi.expect_error(
        "measure_information", "--ctm", ctm, tmp_path / "speech", tmp_path / "out"
    )
    with pytest.raises(InputError, match="every frame"):
        require_front_end(Features.open(tmp_path / "speech"))
    spkmi("normalize_feats", "--use-vad", "false", data, tmp_path / "all_frames")
    assert require_front_end(Features.open(tmp_path / "all_frames"))


def test_band_estimates_locate_resonance_despite_gain(spkmi, rng, tmp_path):
    """Each speaker has a resonance of a different amplitude at 2.5 kHz, in fricatives only."""
    recordings, lines = {}, []
    bandpass = butter(2, [2400, 2600], "band", fs=8000, output="sos")
    for speaker, amplitude in enumerate(np.geomspace(0.5, 20, 16)):
        for utterance in (f"s{speaker:02}-{session}0" for session in "abc"):
            resonance = amplitude * sosfilt(bandpass, rng.normal(size=32000)) * (np.arange(32000) // 800 % 2)
            recordings[utterance] = (rng.normal(size=32000) + resonance) * rng.uniform(0.001, 0.01)
            lines += [f"{utterance} 1 {index / 10:.1f} 0.1 {'S' if index % 2 else 'AA'}" for index in range(40)]
    data = add_sessions(write_audio_directory(tmp_path / "data", recordings))
    spkmi("make_feats", "--num-ceps", 0, "--delta-order", 0, data, data)
    summary = spkmi("measure_information", "--ctm", write_lines(tmp_path / "ctm", lines), data, tmp_path / "out")
    cells = list(csv.DictReader((tmp_path / "out/bands.tsv").read_text().splitlines(), delimiter="\t"))
    best = max((cell for cell in cells if cell["class"] != "speech"), key=lambda cell: float(cell["bits"]))
    assert best["class"] == "fricatives" and abs(float(best["name"][:-2]) - 2500) < 150
    assert max(float(cell["bits"]) for cell in cells if cell["class"] == "vowels") < 0.04
    assert "near 2" in summary and (tmp_path / "out/figures/class_by_band.png").is_file()
