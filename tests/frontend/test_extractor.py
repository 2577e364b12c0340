"""A front end that is only registered works in every step from make_feats to verify."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pytest
from support import read_scores, read_scp, synthesize_speech, write_audio_directory, write_lines

from spkmi.errors import InputError
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.frontend.extractor import EXTRACTORS, count_frames
from spkmi.frontend.feature_spec import FeatureSpec, FeatureTransform
from spkmi.frontend.vad import VadOptions
from spkmi.settings import Settings, option
from spkmi.storage.features import Features


@dataclass(frozen=True)
class BandEnergyExtractor(Settings):
    """Log energies of equally wide bands, followed by the total log energy."""

    num_bands: int = option(16, "number of bands", choices=(8, 16))

    sample_rate, low_freq, high_freq = 8000, 0.0, 4000.0
    frame_length, window_samples, shift_samples, context_frames = 32.0, 256, 80, 0
    is_filterbank = True
    description = "band energies"

    @property
    def column_names(self):
        return (*(f"band{index}" for index in range(self.num_bands)), "E")

    def compute_batch(self, utterances):
        return list(map(self._compute_features, utterances))

    def _compute_features(self, samples):
        starts = self.shift_samples * np.arange(count_frames(self, len(samples)))
        frames = samples[starts[:, None] + np.arange(self.window_samples)] * np.hamming(self.window_samples)
        power = np.abs(np.fft.rfft(frames)[:, 1:]) ** 2
        bands = power.reshape(len(power), self.num_bands, power.shape[1] // self.num_bands).sum(axis=2)
        return np.log1p(np.column_stack([bands, bands.sum(axis=1)])).astype(np.float32)


@pytest.fixture
def registered_extractor(monkeypatch):
    monkeypatch.setitem(EXTRACTORS, "bands", BandEnergyExtractor)


def test_registered_extractor_reaches_verify(spkmi, registered_extractor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(Path("bands.conf"), ["--extractor=bands", "--num-bands=8"])
    evaluated = range(6, 12)
    for name, voices, takes in (
        ("background", range(6), (0, 1)),
        ("enroll", evaluated, (0,)),
        ("test", evaluated, (1,)),
    ):
        write_audio_directory(
            tmp_path / name,
            {f"v{voice}-{take}": synthesize_speech(3, 8000, voice, take) for voice in voices for take in takes},
        )
    for name in ("background", "enroll"):
        spkmi("make_feats", "--config", "bands.conf", "--normalization", "cmvn", name, f"{name}_norm")
    spkmi("make_feats", "--config", "bands.conf", "test", "test_raw")
    spkmi("compute_vad", "test_raw")
    spkmi("normalize_feats", "test_raw", "test_norm")
    assert Features.open(Path("test_norm")).spec.front_end == BandEnergyExtractor(8)
    assert read_scp(Path("test_norm/feats.scp"))["v6-1"].shape[1] == 9

    spkmi("make_trials", "enroll_norm", "test_norm", "trials")
    spkmi("rank_features", "background_norm", "ranking")
    spkmi("train_ubm", "--num-gauss", 4, "--ranking", "ranking/ranking", "--dim", 7, "background_norm", "ubm")
    spkmi("adapt_map", "ubm", "enroll_norm", "models")
    spkmi("fit_sessions", "--random-room", "true", "--num-directions", 2, "ubm", "background_norm", "sessions")
    spkmi("score_trials", "--method", "cosine", "--sessions", "sessions", "models", "test_norm", "trials", "scores")
    spkmi("calibrate_scores", "--utt2spk", "test/utt2spk", "trials", "scores", "calibrated")
    spkmi("package_system", "calibrated", "system")
    spkmi("enroll", "system", "v6", "enroll/v6-0.wav")
    lines = spkmi("verify", "system", "v6", "test/v6-1.wav", "test/v7-1.wav").splitlines()

    scores = read_scores(Path("calibrated"))
    expected = [scores["v6", "v6-1"], scores["v6", "v7-1"]]
    assert [float(line.split("\t")[2]) for line in lines] == pytest.approx(expected, abs=0.02)


def test_option_of_unselected_extractor_is_rejected(spkmi, registered_extractor, tmp_path):
    assert "--num-ceps" in spkmi.expect_error("make_feats", "--extractor", "bands", "--num-ceps", 5, tmp_path, tmp_path)


def test_spec_json_restores_extractor(registered_extractor):
    spec = FeatureSpec.from_extractor(BandEnergyExtractor(8), VadOptions(3), "warp")
    assert FeatureSpec.from_json(json.loads(json.dumps(spec.to_json()))) == spec


def test_cepstral_transform_json_has_no_extractor_name():
    extractor = CepstralExtractor(num_ceps=12)
    assert FeatureTransform(FeatureSpec.from_extractor(extractor)).to_json()["space"]["front_end"] == asdict(extractor)


def test_unknown_stored_extractor_raises():
    content = FeatureSpec.from_extractor(CepstralExtractor()).to_json() | {"front_end": {"extractor": "plp"}}
    with pytest.raises(InputError, match="plp"):
        FeatureSpec.from_json(content)


def test_different_extractors_conflict(registered_extractor):
    bands, cepstra = BandEnergyExtractor(8), CepstralExtractor(num_ceps=8, delta_order=0)
    conflict = FeatureSpec.from_extractor(bands).find_conflict(FeatureSpec.from_extractor(cepstra))
    assert "bands" in conflict and "cepstra" in conflict
