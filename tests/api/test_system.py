from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from disturbances import make_non_speech_signals, mix_at_snr
from scipy.signal import resample_poly
from scoring_data import export_demo_audio
from support import read_scores, synthesize_speech

import spkmi


@pytest.fixture
def system(demo):
    return spkmi.System.load(demo / "exp/system")


@pytest.fixture
def model(system, demo, tmp_path):
    return system.enroll([soundfile.read(export_demo_audio(demo, "M7000", tmp_path), dtype="int16")[0]], 8000)


def test_system_has_only_documented_methods():
    assert {name for name in dir(spkmi.System) if name[0] != "_"} == {"load", "enroll", "verify", "recognize"}


@pytest.mark.parametrize("prefix", ["5000", "5002"])
def test_verify_matches_fused_recipe_score(system, model, demo, tmp_path, prefix):
    test = export_demo_audio(demo, prefix, tmp_path)
    expected = read_scores(demo / "exp/best/scores")["M7000", test.stem]
    assert system.verify(model, *soundfile.read(test)).llr == pytest.approx(expected, abs=2e-3)


def test_verify_resamples_wideband_audio(system, model, demo, tmp_path):
    samples, rate = soundfile.read(export_demo_audio(demo, "5000", tmp_path))
    expected = system.verify(model, samples, rate).llr
    assert system.verify(model, resample_poly(samples, 2, 1), 2 * rate).llr == pytest.approx(expected, abs=0.5)


def test_recognize_without_models_is_empty(system):
    assert system.recognize({}, synthesize_speech(3), 8000) == []


@pytest.mark.parametrize("directory", ["exp/system", "timit/exp/system"])
def test_rejects_audio_without_speech(demo, rng, directory):
    system = spkmi.System.load(demo / directory)
    models = {"voice": system.enroll([synthesize_speech(8, 16000) / 32768], 16000)}
    for samples in make_non_speech_signals(rng).values():
        wideband = resample_poly(samples / 32768, 2, 1, padtype="edge")
        with pytest.raises(spkmi.InputError, match="speech"):
            system.enroll([wideband], 16000)
        with pytest.raises(spkmi.InputError, match="speech"):
            system.recognize(models, wideband, 16000)


def test_verify_rejects_negative_snr(system, rng):
    samples = synthesize_speech(8, 16000) / 32768
    model = system.enroll([samples], 16000)
    with pytest.raises(spkmi.InputError, match=r"(steady|stationary) noise"):
        system.verify(model, mix_at_snr(samples, rng.normal(size=len(samples)), -2), 16000)


def test_verify_rejects_closed_set_system(demo):
    system, samples = spkmi.System.load(demo / "timit/exp/system"), synthesize_speech(3, 16000)
    model = system.enroll([samples], 16000)
    with pytest.raises(spkmi.InputError, match="closed-set"):
        system.verify(model, samples, 16000)


def test_speaker_model_save_is_thread_safe(tmp_path):
    speakers = [spkmi.SpeakerModel([np.full((256, 60), index, np.float32)], "system") for index in range(60)]
    paths = [tmp_path / f"{index}.npz" for index in range(60)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(spkmi.SpeakerModel.save, speakers, paths))
    assert [spkmi.SpeakerModel.load(path).models[0].mean() for path in paths] == [*range(60)]
    assert set(tmp_path.iterdir()) == set(paths)
