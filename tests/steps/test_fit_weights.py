"""fit_weights, and the commands that apply its weights: identify --weights and evaluate_weights."""

import json
import shlex
from collections import Counter

import numpy as np
import pytest
from support import ROOT, read_fields, read_lines, read_scp, write_feature_directory, write_lines

from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.pipeline.labeled_features import make_labeled_shards
from spkmi.pipeline.phone_labels import PhoneClassOptions
from spkmi.runtime.checksums import compute_checksum
from spkmi.storage.features import Features

CTM = "all/phones.ctm"
INPUTS = ["regions", "train_full", "search_full", CTM]
IDENTIFY = ["identify", "--weights", "weights"]


@pytest.fixture
def workspace(spkmi, labelled, monkeypatch):
    """The working directory: `labelled` with grid/, models/, regions/, weights/ and all frames of each subset."""
    monkeypatch.chdir(labelled)
    spkmi("sample_frames", "train", "grid")
    spkmi("train_speaker_gmms", "--seed", 1, "grid", "models")
    for name in ("train", "search", "test"):
        spkmi("make_feats", "--config", "grid/front_end.conf", name, f"{name}_full")
    spkmi("train_ubm", "--num-gauss", 16, "train_full", "regions")
    spkmi("fit_weights", "models", *INPUTS, "weights")
    return labelled


def read_json(path):
    return json.loads(path.read_text())


def write_noisy_features(source, target, rng):
    """Copy the features of `source` to `target` with a random offset for each utterance."""
    write_feature_directory(
        target, {key: frames + rng.normal(0, 0.6, 20) for key, frames in read_scp(source / "feats.scp").items()}
    )
    metadata = read_json(source / "feats.ark.json") | {"archive": compute_checksum(target / "raw.ark")}
    write_lines(target / "raw.ark.json", [json.dumps(metadata)])


def test_labeled_features_equal_sampled_grid(workspace):
    features = Features.open(workspace / "train_full")
    grid, expected_classes = read_scp(workspace / "grid/feats.scp"), read_scp(workspace / "grid/frame_classes.scp")
    classes = PhoneClassOptions().table
    for shard in make_labeled_shards(features, FeatureTransform(features.spec), workspace / CTM, classes):
        for utterance, frames, membership in shard.load_utterances():
            frame_indices, class_indices = np.nonzero(membership[:, :-1])
            assert class_indices.tolist() == expected_classes[utterance.entry.key].tolist()
            assert frames[frame_indices] == pytest.approx(grid.pop(utterance.entry.key), abs=1e-3)
    assert not grid


def test_evaluate_weights_equals_separate_steps(spkmi, workspace, rng):
    # Noise causes enough errors for the weights and the systems to differ.
    for name in ("search", "test"):
        write_noisy_features(workspace / f"{name}_full", workspace / f"{name}_noisy", rng)
    inputs = ["regions", "train_full", "search_noisy", CTM, "--floors", 3, "--offset-scales", 0.5]
    spkmi("evaluate_weights", "--weight-prior", 0.1, "--repeats", 1, "grid", *inputs, "test_noisy", "evaluated")
    spkmi("fit_weights", "--weight-prior", 0.1, "models", *inputs, "weights")
    spkmi("fit_weights", "--weight-prior", 1e9, "models", *inputs, "equal")
    spkmi("fit_weights", "--weight-prior", 1e9, "models", *inputs, "--offset-scales", 0, "floored")
    assert np.ptp(read_json(workspace / "weights/weights.json")["weights"]) > 0.5

    actual, ctm_option = read_json(workspace / "evaluated/errors.json"), ["--ctm", "test/phones.ctm"]
    arguments_by_system = {
        "robust": ["floored", *ctm_option],
        "offsets": ["equal", *ctm_option],
        "weighted": ["weights", *ctm_option],
        "label-free": ["weights"],
    }
    for system, arguments in arguments_by_system.items():
        spkmi("identify", "--weights", *arguments, "models", "test_noisy", system)
        decisions = read_fields(workspace / system / "utt2spk.hyp")
        expected = Counter(utterance[:5] for utterance, speaker in decisions if speaker != utterance[:5])
        assert 0 < expected.total() < 21
        assert actual["errors"][system] == [[expected[speaker] for speaker in actual["speakers"]]]


def test_launched_jobs_equal_local_jobs(spkmi, workspace, monkeypatch):
    monkeypatch.setenv("JOBS_RUN", str(workspace / "jobs"))
    launcher_options = ["--nj", 1, "--cmd", shlex.quote(str(ROOT / "tests/runtime/launcher.sh"))]
    for name, options in (("local", []), ("launched", launcher_options)):
        spkmi("fit_weights", *options, "models", *INPUTS, name)
        spkmi("identify", *options, "--weights", name, "models", "test_full", name)
        spkmi("evaluate_weights", *options, "--repeats", 1, "grid", *INPUTS, "test_full", name)
    assert len(read_lines(workspace / "jobs")) == 4
    for name in ("weights.json", "regions.ark", "utt2spk.hyp", "errors.json"):
        assert (workspace / "local" / name).read_bytes() == (workspace / "launched" / name).read_bytes()


def test_identify_leaves_unlabeled_or_silent_utterance_undecided(spkmi, workspace):
    unlabeled, silent = (row[0] for row in read_fields(workspace / "test/utt2spk")[:2])
    lines = [line for line in read_lines(workspace / "test/phones.ctm") if line.split()[0] not in (unlabeled, silent)]
    ctm = write_lines(workspace / "partial.ctm", [*lines, f"{silent} 1 0 1 pau"])
    spkmi(*IDENTIFY, "--ctm", ctm, "models", "test_full", "out")
    assert "partial.ctm" in spkmi.warnings and " 1 utterances" in spkmi.warnings
    assert [name for name, speaker in read_fields(workspace / "out/utt2spk.hyp") if speaker == "<none>"] == [
        unlabeled,
        silent,
    ]


def test_identify_rejects_frames_without_matching_times(spkmi, workspace):
    spkmi("sample_frames", "test", "test_grid")
    assert "make_feats" in spkmi.expect_error(*IDENTIFY, "models", "test_grid", "out")
    utterance = read_fields(workspace / "test/utt2spk")[0][0]
    ctm = write_lines(workspace / "long.ctm", [f"{utterance} 1 0 9 aa"])
    message = spkmi.expect_error(*IDENTIFY, "--ctm", ctm, "models", "test_full", "out")
    assert utterance in message and " 9 s" in message


def test_identify_rejects_invalid_weights(spkmi, workspace):
    arguments = ["models", "test_full", "out"]
    assert "regions/weights.json" in spkmi.expect_error("identify", "--weights", "regions", *arguments)
    path = workspace / "weights/weights.json"
    write_lines(path, [json.dumps(read_json(path) | {"weights": [1, 1]})])
    message = spkmi.expect_error(*IDENTIFY, *arguments)
    assert "weights/weights.json" in message and "(2,)" in message
    spkmi("train_speaker_gmms", "grid", "models")
    message = spkmi.expect_error(*IDENTIFY, *arguments)
    assert "models/" in message and "fit_weights" in message


def test_weighting_rejects_sets_that_are_not_held_out(spkmi, workspace):
    message = spkmi.expect_error("fit_weights", "models", "regions", "train_full", "train_full", CTM, "out")
    assert read_fields(workspace / "train/utt2spk")[0][0] in message and "split_sentences" in message
    message = spkmi.expect_error("evaluate_weights", "grid", *INPUTS, "search_full", "out")
    assert read_fields(workspace / "search/utt2spk")[0][0] in message and "split_sentences" in message


def test_fit_weights_rejects_training_id_with_other_speech(spkmi, workspace):
    training_id, search_id = (read_fields(workspace / name / "utt2spk")[0][0] for name in ("train", "search"))
    for path in (workspace / "search_full" / name for name in ("utt2spk", "feats.scp")):
        path.write_text(path.read_text().replace(f"{search_id} ", f"{training_id} "))
    write_lines(workspace / "short.ctm", [f"{training_id} 1 0 0.5 aa"])
    message = spkmi.expect_error("fit_weights", "models", *INPUTS[:-1], "short.ctm", "out")
    assert training_id in message and "split_sentences" in message


def test_fit_weights_rejects_ubm_of_other_features(spkmi, workspace):
    spkmi("train_ubm", "--num-gauss", 4, "--columns", "0-9", "train_full", "narrow")
    assert "narrow and models" in spkmi.expect_error("fit_weights", "models", "narrow", *INPUTS[1:], "out")
