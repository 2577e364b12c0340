"""egs/own, on directories of audio and of features."""

import html
import json
import re
import shutil

import kaldiio
import numpy as np
import pytest
import soundfile
from audio_files import encode_audio
from disturbances import mix_at_snr
from scipy.signal import butter, lfilter, resample_poly
from support import (
    ROOT,
    read_fields,
    read_lines,
    read_report_text,
    run_checked,
    run_process,
    synthesize_speech,
    write_feature_directory,
    write_lines,
)

OWN_RECIPE = ROOT / "egs/own/run.sh"
FIND_PHONES = ROOT / "egs/own/local/find_phones.sh"


def read_results(work_directory):
    return {(row["system"], row["dim"]): row for row in json.loads((work_directory / "exp/results.json").read_text())}


def read_summary(work_directory):
    """Read the first two paragraphs of the report in `work_directory`."""
    return " ".join(re.findall(r"<p>(.*?)</p>", read_report_text(work_directory))[:2])


def read_ranking(work_directory, system="conditional"):
    return [int(column) for (column,) in read_fields(work_directory / f"exp/selection/{system}/ranking")]


def test_mixed_audio_formats_give_working_verifier(init_recipe, spkmi, tmp_path):
    for voice in range(12):
        for index in range(1 if voice == 11 else 6):
            samples = synthesize_speech(3, 16000, voice, index)
            directory = tmp_path / f"voices/voice {voice}/day {index % 2}"
            directory.mkdir(parents=True, exist_ok=True)
            if index == 2:
                soundfile.write(directory / "2.flac", resample_poly(samples / 40000, 3, 1), 48000)
            else:
                stereo = np.column_stack([samples // 100, samples]) if index == 1 else samples
                (directory / str(index)).write_bytes(encode_audio(stereo, "mp3" if index == 3 else "wav"))
    (tmp_path / "voices/voice 0/day 0/cut.wav").write_bytes(encode_audio(synthesize_speech(3, 16000), "wav")[:999])
    work_directory = tmp_path / "work"
    command = [init_recipe("own"), "--audio", tmp_path / "voices", "--dims", 24, "--work-dir", work_directory]
    assert re.search(r"cut\.wav.*truncated", run_process(*command).stderr)
    run_checked(*command, "--skip-bad", "true")

    enrolled, tested = (
        {row[1] for row in read_fields(work_directory / f"data/{name}/utt2session")} for name in ("enroll", "test")
    )
    assert len(enrolled) == len(tested) == len(enrolled ^ tested) / 2 == 6
    assert ["voice_11"] in [row[1:] for row in read_fields(work_directory / "data/background/utt2spk")]
    assert read_results(work_directory)["baseline", 50]["eer"] < 30
    assert read_results(work_directory)["searched", 24]["eer"] < 30
    assert {"--sample-rate=16000", "--high-freq=7600.0"} < set(
        read_lines(work_directory / "exp/searched/front_end.conf")
    )
    summary = read_summary(work_directory)
    band_reason = json.loads((work_directory / "data/corpus.json").read_text())["band_reason"]
    assert re.search(rf"\bwide\b.*\b16 kHz.*{re.escape(html.escape(band_reason))}\.", summary) and band_reason
    assert summary.startswith("Speaker information is highest")
    assert all(term in summary for term in ("another session", "mean 0", "best features"))
    assert "claims" not in read_report_text(work_directory)
    assert (work_directory / "exp/figures/band_bits.png").exists()

    for index in range(4):
        soundfile.write(tmp_path / f"{index}.wav", synthesize_speech(4, 16000, 20 + index // 3, index), 16000)
    system = work_directory / "exp/system"
    spkmi("enroll", system, "new", tmp_path / "0.wav", tmp_path / "1.wav")
    target_line, impostor_line = spkmi("verify", system, "new", tmp_path / "2.wav", tmp_path / "3.wav").splitlines()
    assert float(target_line.split("\t")[2]) > float(impostor_line.split("\t")[2])
    soundfile.write(tmp_path / "narrow.wav", resample_poly(synthesize_speech(4, 8000, 20) / 40000, 2, 1), 16000)
    assert "5 kHz" in spkmi.expect_error("verify", system, "new", tmp_path / "narrow.wav")
    voice = synthesize_speech(4, 16000, 20) / 65536
    hiss = lfilter(*butter(4, [4000, 5000], "band", fs=16000), np.random.default_rng(0).normal(size=len(voice)))
    soundfile.write(tmp_path / "hiss.wav", mix_at_snr(voice, hiss, 0), 16000)
    assert re.search(r"noise.* \d+ to \d+ Hz", spkmi.expect_error("verify", system, "new", tmp_path / "hiss.wav"))


def make_features(rng, column_count, frame_count, speaker_count=16):
    """Generate features whose column 0 depends only on the session, and columns 3 to 5 only on the speaker."""
    matrices = {}
    for speaker, voice in enumerate(rng.normal(100, 1, (speaker_count, 3))):
        for session in range(3):
            session_offset = rng.normal(0, 2)
            for index in range(4):
                matrix = rng.normal(size=(frame_count, column_count))
                matrix[:, [0, 3, 4, 5]] += [session_offset, *voice]
                matrices[f"s{speaker:02}/{session}/{index}"] = matrix
    return matrices


def test_ranking_prefers_speaker_means_to_session_offset(rng, tmp_path):
    names = ["room", "b", "c", "F0 (Hz)", "<b>", "tract", *(f"n{column}" for column in range(7))]
    for key, matrix in make_features(rng, 13, 100).items():
        lines = (f"'unknown';{row / 100};" + ";".join(map(str, frame)) for row, frame in enumerate(matrix))
        write_lines(tmp_path / f"features/{key}.csv", ["name;frameTime;" + ";".join(names), *lines])
    run_checked(OWN_RECIPE, "--data", tmp_path / "features", "--dims", 3, "--work-dir", tmp_path)
    assert set(read_ranking(tmp_path)[:3]) == {3, 4, 5}
    assert 0 in read_ranking(tmp_path, "mrmr-60")[:3]  # the paper's criterion selects the session column
    assert read_ranking(tmp_path)[-1] == 0
    first_sentence = read_summary(tmp_path).partition("). ")[0]
    assert all(name in first_sentence for name in ("F0", "&lt;b&gt;", "tract")) and "room" not in first_sentence
    assert read_results(tmp_path)["conditional", 3]["eer"] < 30  # with each recording's mean removed it would be 50
    assert all(term in read_summary(tmp_path) for term in ("F0_(Hz)", "not normalised", "another session"))
    assert "<td>&lt;b&gt;</td>" in read_report_text(tmp_path)
    assert not (tmp_path / "exp/system").exists()


@pytest.mark.slow
def test_recipe_ranks_and_scores_named_embeddings(rng, tmp_path):
    voices = rng.normal(size=(30, 600)) * np.where(np.arange(600) % 50 == 7, 3, 0)
    vectors = {
        f"s{speaker:02}-{index}": np.float32(5 + voice + rng.normal(size=600))
        for speaker, voice in enumerate(voices)
        for index in range(6)
    }
    write_lines(tmp_path / "x/utt2spk", (f"{key} {key[:3]}" for key in vectors))
    write_lines(
        tmp_path / "x/feature_names",
        (f"dim{column} {'voice' if column % 50 == 7 else 'other layers'}" for column in range(600)),
    )
    kaldiio.save_ark(str(tmp_path / "x/xvector.ark"), vectors, scp=str(tmp_path / "x/xvector.scp"))
    run_checked(OWN_RECIPE, "--data", tmp_path / "x", "--dims", 12, "--work-dir", tmp_path)
    assert sum(column % 50 == 7 for column in read_ranking(tmp_path)[:12]) >= 11
    assert sum(column % 50 == 7 for column in read_ranking(tmp_path, "mrmr-60")[:12]) >= 9
    assert read_results(tmp_path)["conditional", 12]["eer"] < read_results(tmp_path)["baseline", 600]["eer"] < 20
    assert read_results(tmp_path)["best", 600]["cllr"] < 1
    assert "microphone" in re.search(r"<p>(.*?)</p>", read_report_text(tmp_path))[1]
    assert "<td>voice</td>" in read_report_text(tmp_path)

    def stack_vectors(name, speaker=None):
        return np.array(
            [vectors[key] for key, owner in read_fields(tmp_path / f"data/{name}/utt2spk") if speaker in (None, owner)]
        )

    mean = stack_vectors("background").mean(axis=0)
    deviation = np.sqrt(stack_vectors("background").reshape(15, 6, -1).var(1).mean(0))
    for model, test, score in read_fields(tmp_path / "exp/baseline/scores")[::40]:
        first, second = (
            (vector - mean) / deviation for vector in (stack_vectors("enroll", model).mean(axis=0), vectors[test])
        )
        assert float(score) == pytest.approx(first @ second / np.linalg.norm(first) / np.linalg.norm(second), abs=1e-3)


@pytest.mark.parametrize("recipe", ["own", "sre05"])
def test_recipe_accepts_voxceleb_pair_list(spkmi, rng, tmp_path, recipe):
    matrices = {key.replace("/", "-"): matrix for key, matrix in make_features(rng, 6, 60, speaker_count=10).items()}
    all_data = write_feature_directory(tmp_path / "all", matrices)
    write_lines(all_data / "utt2spk", (f"{key} {key[:3]}" for key in matrices))
    pairs = [(first, second) for first in range(4) for second in range(4)]
    lines = [
        f"{int(first == second)} s{first:02}/0/{index}.wav s{second:02}/1/0.wav"
        for first, second in pairs
        for index in range(3)
    ]
    trials = write_lines(tmp_path / "veri_test.txt", [*lines, lines[0], "1 s00/0/0.wav s00/0/0.wav"])
    options = ["--data", all_data]
    if recipe == "sre05":
        background_speakers = write_lines(
            tmp_path / "background_speakers", (f"s{speaker:02}" for speaker in range(4, 10))
        )
        spkmi("subset_data", "--speakers", background_speakers, all_data, tmp_path / "bg")
        options = ["--background", tmp_path / "bg", "--enroll", all_data, "--test", all_data, "--num-gauss", 2]
        options += ["--use-vad", "false", "--normalization", "none"]
    run_checked(ROOT / f"egs/{recipe}/run.sh", *options, "--trials", trials, "--stop-stage", 6, "--work-dir", tmp_path)
    assert len(read_fields(tmp_path / "exp/baseline/scores")) == len(lines)
    assert len(read_fields(tmp_path / "data/enroll/model2spk")) == 12
    assert {row[1] for row in read_fields(tmp_path / "data/background/utt2spk")} == {
        f"s{speaker:02}" for speaker in range(4, 10)
    }
    assert re.search(r"\b2 lines\b", (tmp_path / "data/corpus.json").read_text())


@pytest.mark.slow
def test_phone_labels_are_used_only_when_valid(timit_corpus, tmp_path):
    for speaker in timit_corpus.glob("T*/DR*/*"):
        shutil.copytree(speaker, tmp_path / "voices" / speaker.name)
    command = [OWN_RECIPE, "--audio", tmp_path / "voices", "--dims", 24, "--best", "false", "--work-dir", tmp_path]
    command += ["--searched", "false", "--repeats", 1]
    run_checked(*command)
    assert "natural frequency" in read_report_text(tmp_path)
    assert (tmp_path / "exp/figures/class_by_band.png").exists()

    for labels in list(tmp_path.glob("voices/*/*.PHN")):
        write_lines(labels, ["0 1 2 3"])
        write_lines(labels.with_suffix(".txt"), ["你好"])
    result = run_process(*command)
    assert result.returncode == 0
    assert re.search("(?s)Stage 9.*aligning", result.stdout) and "cannot be aligned" in result.stderr
    assert "natural frequency" not in read_report_text(tmp_path)
    assert not (tmp_path / "exp/information/phones.tsv").exists()
    assert not (tmp_path / "exp/figures/class_by_band.png").exists()


@pytest.mark.parametrize("option", ["--audio", "--data"])
def test_output_directory_is_rejected_as_input(tmp_path, option):
    table = write_lines(tmp_path / "data/utt2spk", ["a-1 a"])
    result = run_process(OWN_RECIPE, option, "data/", "--work-dir", tmp_path, cwd=tmp_path)
    assert result.returncode == 2
    assert re.search("input data/ .*--work-dir", result.stderr)
    assert list(table.parent.iterdir()) == [table]


def test_find_phones_replaces_only_generated_ctm(tmp_path):
    source, phones = write_lines(tmp_path / "all/utt2spk", ["a-1 a"]).parent, tmp_path / "data/phones.ctm"
    directories = source, source, phones.parent
    for phone in ("AA", "IY"):
        run_checked(FIND_PHONES, "--ctm", write_lines(tmp_path / "ctm", [f"a-1 1 0 0.1 {phone}1"]), *directories)
        assert read_fields(phones)[0][-1] == phone
    run_checked(FIND_PHONES, *directories)
    assert not phones.exists()

    write_lines(phones, ["a-1 1 0 0.1 12"])
    assert f"error: {phones} " in run_process(FIND_PHONES, *directories).stderr
    assert read_lines(phones) == ["a-1 1 0 0.1 12"]
