"""egs/sre05 and egs/timit on data directories that the user prepared."""

import json

import kaldiio
import numpy as np
import pytest
import soundfile
from support import (
    ROOT,
    read_fields,
    read_lines,
    read_report_text,
    read_scp,
    run_checked,
    run_process,
    synthesize_speech,
    write_lines,
)

SRE05 = ROOT / "egs/sre05/run.sh"
DATA_OPTIONS = ["--background", "bg", "--enroll", "enroll", "--test", "test", "--trials", "trials"]


@pytest.fixture
def user_data(spkmi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for voice, name in enumerate(["1", "13", "1_2", "1-3", "Ann Lee", "x+y", "z", "é"]):
        (tmp_path / "voices" / name / "day 1").mkdir(parents=True)
        for index in range(4):
            soundfile.write(
                tmp_path / "voices" / name / "day 1" / f"{index}.flac", synthesize_speech(3, 8000, voice, index), 8000
            )
    spkmi("prepare_folder", "voices", "all")
    spkmi("subset_data", "--num-speakers", 3, "--rest", "eval", "all", "bg")
    spkmi("subset_data", "--per-speaker", 2, "--rest", "test", "eval", "enroll")
    spkmi("make_trials", "enroll", "test", "trials")
    return tmp_path


def test_audio_directory_splits_into_trials(spkmi, user_data):
    speakers = [speaker for _, speaker in read_fields(user_data / "all/utt2spk")]
    assert speakers == sorted(speakers, key=str.encode)
    assert list(dict.fromkeys(speakers)) == ["1", "13", "1_2", "1_3", "Ann_Lee", "x_y", "z", "é"]
    parts = [read_lines(user_data / name / "wav.scp") for name in ("bg", "enroll", "test")]
    assert (list(map(len, parts)), sorted(line for part in parts for line in part)) == (
        [12, 10, 10],
        read_lines(user_data / "all/wav.scp"),
    )
    trials = read_fields(user_data / "trials")
    assert len(trials) == 50
    assert all((label == "target") == test.startswith(f"{model}-") for model, test, label in trials)


def test_make_trials_limits_impostors_by_gender_and_count(spkmi, user_data):
    for name in ("enroll", "test"):
        write_lines(
            user_data / name / "spk2gender",
            (f"{row[0]} {'mf'[index > 1]}" for index, row in enumerate(read_fields(user_data / name / "spk2utt"))),
        )
    assert "10 target and 16 impostor" in spkmi("make_trials", "enroll", "test", "trials")
    assert "10 target and 5 impostor" in spkmi("make_trials", "--max-impostors", 1, "enroll", "test", "trials")


def test_utterances_in_enroll_and_test_are_rejected(spkmi, user_data):
    enrolled, tested = (read_fields(user_data / name / "utt2spk")[0][0] for name in ("enroll", "test"))
    assert enrolled in spkmi.expect_error("make_trials", "enroll", "eval", "more")
    assert tested in spkmi.expect_error("prepare_own", *DATA_OPTIONS, "--enroll", "eval", "work")


def test_incomplete_model2spk_is_rejected(spkmi, user_data):
    write_lines(user_data / "enroll/model2spk", ["typo 1"])
    assert "enroll/model2spk" in spkmi.expect_error("make_trials", "enroll", "test", "more")


@pytest.mark.slow
def test_verification_runs_on_user_audio(init_recipe, user_data):
    input_files = sorted(user_data.glob("[bet]*/*"))
    options = ["--num-gauss", 8, "--dims", 24, "--searched", "false", "--repeats", 1]
    run_checked(init_recipe("sre05"), *DATA_OPTIONS, *options, "--work-dir", "work")
    assert json.loads((user_data / "work/exp/results.json").read_text())[0]["eer"] < 30
    assert (user_data / "work/exp/system/system.json").exists()
    assert "32 recordings of 8 speakers" in read_report_text(user_data / "work")
    assert sorted(user_data.glob("[bet]*/*")) == input_files


def test_verification_rejects_evaluation_speakers_in_background(user_data):
    assert (
        "--allow-shared-speakers"
        in run_process(SRE05, *DATA_OPTIONS, "--background", "all", "--work-dir", "work").stderr
    )


def test_verification_runs_on_imported_features(spkmi, user_data):
    for name in ("bg", "enroll", "test"):
        spkmi("make_feats", "--num-ceps", 12, "--delta-order", 0, name, "feats")
        external_features = {
            key: np.roll(frames, 1, axis=1) for key, frames in read_scp(user_data / "feats/feats.scp").items()
        }
        kaldiio.save_ark(f"{name}/cm.ark", external_features, scp=f"{name}/feats.scp", compression_method=2)
    options = [*DATA_OPTIONS, "--own-feats", "true", "--num-gauss", 8, "--dims", "5 9", "--work-dir", "work"]
    assert "--energy-column" in run_process(SRE05, *options).stderr
    run_checked(SRE05, *options, "--energy-column", 0, "--normalization", "auto")
    assert read_lines(user_data / "work/exp/normalization/method") == ["none"]  # each speaker has one session
    assert "normalisation is none" in read_report_text(user_data / "work")
    results = json.loads((user_data / "work/exp/results.json").read_text())
    assert [(row["system"], row["dim"]) for row in results] == [
        ("baseline", 13),
        ("full", 13),
        ("mrmr-60", 5),
        ("mrmr-60", 9),
        ("conditional", 5),
        ("conditional", 9),
        ("best", 13),
    ]
    assert "another program" in read_report_text(user_data / "work")
    assert "claims" not in read_report_text(user_data / "work")


def test_identification_runs_on_user_data(labelled, tmp_path):
    options = ["--iterations", 3, "--repeats", 1, "--systems", "none"]
    run_checked(ROOT / "egs/timit/run.sh", "--own-data", labelled / "all", *options, "--work-dir", tmp_path / "work")
    assert json.loads((tmp_path / "work/exp/results.json").read_text())[0]["corpus"] == "Your data"
