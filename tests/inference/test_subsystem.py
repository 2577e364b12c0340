"""A packaged system gives the LLRs of the recipe steps on the same audio, with any registered backend."""

import json
import shutil
from dataclasses import dataclass, fields

import kaldiio
import numpy as np
import pytest
from support import read_scores, read_scp, run_checked, synthesize_speech, write_audio_directory, write_lines

from spkmi.backend.interface import BackendSettings
from spkmi.backend.registry import BACKENDS, MethodOptions
from spkmi.backend.vectors import CosineBackend
from spkmi.gmm.model import DiagGmm

SPEAKERS = {f"s{voice}": voice for voice in range(4)}


@dataclass(frozen=True, eq=False)
class CovarianceBackend(CosineBackend):
    """A backend without a UBM: the cosine between covariance matrices, less that of the background."""

    parameter_file = "covariance.mat"

    background: np.ndarray
    settings: BackendSettings
    nap_matrix: np.ndarray | None

    @property
    def feature_distribution(self):
        variances = self.background.diagonal()[None]
        return DiagGmm(np.ones(1), np.zeros_like(variances), variances)

    @property
    def fingerprint(self):
        return self.background.tobytes()

    def compute_model(self, blocks):
        blocks = list(blocks)
        return np.cov(np.concatenate(blocks).T).astype(np.float32) if blocks else self.background

    def embed_model(self, model):
        return (model - self.background).ravel()

    def compute_contributions(self, bank, segments):
        frame_counts = np.array([len(segment) for segment in segments])
        return (self.create_bank([self.compute_model(segments)], 1) @ bank[0]) * frame_counts / frame_counts.sum()


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Audio, normalised features and trials of synthetic speakers, and a UBM."""
    directory = tmp_path_factory.mktemp("corpus")
    recordings = {
        "background": {
            f"b{voice}-{index}": synthesize_speech(5, voice=voice, take=index)
            for voice in range(10, 16)
            for index in (0, 1)
        },
        "enroll": {f"{name}-0": synthesize_speech(6, voice=voice) for name, voice in SPEAKERS.items()},
        "test": {
            f"{name}-{index}": synthesize_speech(5, voice=voice, take=index)
            for name, voice in SPEAKERS.items()
            for index in (1, 2)
        },
    }
    for name, samples in recordings.items():
        audio = write_audio_directory(directory / f"{name}_audio", samples)
        run_checked("spkmi", "make_feats", "--normalization", "cmvn", "--delta-order", 0, audio, directory / name)
    pairs = [(model, test) for model in SPEAKERS for test in recordings["test"]]
    write_lines(directory / "trials", (f"{m} {t} {'target' if t.startswith(m) else 'nontarget'}" for m, t in pairs))
    run_checked("spkmi", "train_ubm", "--num-gauss", 8, directory / "background", directory / "ubm")
    return directory


def run_recipe(spkmi, corpus, parameters, method, norm, work):
    """Score `corpus` with the backend `method`, trained in `parameters`, and package it. Return the LLRs."""
    spkmi("adapt_map", parameters, corpus / "enroll", work / "models")
    options, scores = ["--method", method], work / "raw"
    if norm:
        spkmi("fit_sessions", "--num-directions", 2, parameters, corpus / "background", work / "nap")
        options += ["--sessions", work / "nap", "--cohort", corpus / "background"]
    spkmi("score_trials", *options, work / "models", corpus / "test", corpus / "trials", scores)
    if norm:
        spkmi("normalize_scores", "--method", norm, "--num-closest", 8, scores, scores := work / "normalized")
    spkmi("calibrate_scores", corpus / "trials", scores, work / "llrs")
    spkmi("package_system", work / "llrs", work / "system")
    return read_scores(work / "llrs")


def verify_trials(spkmi, corpus, system):
    """Enrol each speaker of `corpus` in `system`, and return the LLR that verify prints for each trial."""
    llrs, tests = {}, sorted(corpus.glob("test_audio/*.wav"))
    for name in SPEAKERS:
        spkmi("enroll", system, name, corpus / f"enroll_audio/{name}-0.wav")
        for test, line in zip(tests, spkmi("verify", system, name, *tests).splitlines(), strict=True):
            llrs[name, test.stem] = float(line.split("\t")[2])
    return llrs


@pytest.mark.parametrize(
    ("method", "norm"), [("llr", None), ("cosine", None), *(("cosine", norm) for norm in ("z", "t", "s", "as"))]
)
def test_verify_matches_recipe_llrs(spkmi, corpus, tmp_path, method, norm):
    expected = run_recipe(spkmi, corpus, corpus / "ubm", method, norm, tmp_path)
    # verify prints four decimals, and the cohort is quantised.
    assert verify_trials(spkmi, corpus, tmp_path / "system") == pytest.approx(expected, abs=5e-3 if norm else 2e-4)


@pytest.fixture
def covariance_parameters(corpus, tmp_path, monkeypatch):
    """The trained parameters of `CovarianceBackend`, which is registered as "covariance"."""
    monkeypatch.setitem(BACKENDS, "covariance", CovarianceBackend)
    # --method has read its choices from the registry on import.
    monkeypatch.setitem(vars(fields(MethodOptions)[0].metadata["declaration"]), "choices", tuple(BACKENDS))
    directory = tmp_path / "parameters"
    directory.mkdir()
    frames = np.concatenate(list(read_scp(corpus / "background/feats.scp").values()))
    kaldiio.save_mat(str(directory / "covariance.mat"), np.cov(frames.T).astype(np.float32))
    shutil.copy(corpus / "ubm/features.json", directory)
    return directory


@pytest.mark.parametrize("norm", [None, "as"])
def test_registered_backend_runs_from_enrollment_to_verify(spkmi, corpus, covariance_parameters, tmp_path, norm):
    expected = run_recipe(spkmi, corpus, covariance_parameters, "covariance", norm, tmp_path)
    assert (tmp_path / "system/part1/covariance.mat").is_file()
    assert not list(tmp_path.rglob("*.dubm"))
    assert verify_trials(spkmi, corpus, tmp_path / "system") == pytest.approx(expected, abs=5e-3)


def test_explain_uses_registered_backend(spkmi, corpus, covariance_parameters, tmp_path):
    expected = run_recipe(spkmi, corpus, covariance_parameters, "covariance", "as", tmp_path)["s0", "s0-1"]
    spkmi("enroll", tmp_path / "system", "s0", corpus / "enroll_audio/s0-0.wav")
    spkmi("explain", tmp_path / "system", "s0", corpus / "test_audio/s0-1.wav", tmp_path / "out")
    explanation = json.loads((tmp_path / "out/explanation.json").read_text())
    assert explanation["offset"] + sum(span["llr"] for span in explanation["spans"]) == pytest.approx(
        expected, abs=5e-3
    )
    assert explanation["subsystems"][0]["name"].endswith("covariance")
