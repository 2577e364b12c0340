"""The public API accepts any array layout, and raises InputError for invalid arguments."""

import re
import sys

import numpy as np
import pandas as pd
import pytest
from support import ROOT, read_examples, read_scores, run_checked

import spkmi
from spkmi.api.arguments import as_recordings
from spkmi.backend.calibration import Calibration
from spkmi.inference.packaged_system import PackagedSystem

FRAMES = np.random.default_rng(0).normal(size=(640, 4)).astype(np.float32)
SPEAKERS, SESSIONS = np.arange(640) // 64, np.arange(640) // 32
UBM = spkmi.Gmm([0.5, 0.5], [[-1] * 4, [1] * 4], np.ones((2, 4)))
SYSTEM, MODEL = spkmi.System(PackagedSystem([], Calibration((), 0))), spkmi.SpeakerModel([], "")
FRAME_FUNCTIONS = {
    "cmvn": spkmi.cmvn,
    "detect_speech": lambda X: spkmi.detect_speech(X, energy_column=0),
    "train_ubm": lambda X: spkmi.train_ubm(X, 2).means,
    "adapt": lambda X: UBM.adapt(X).means,
    "score": lambda X: UBM.score(UBM.adapt(FRAMES[:50]), X),
    "log_likelihoods": UBM.log_likelihoods,
    "conditional_ranking": lambda X: spkmi.conditional_ranking(X, SPEAKERS, SESSIONS).order,
    "speaker_information": lambda X: spkmi.speaker_information(X, SPEAKERS, SESSIONS).bits,
}


def make_frames_with(value):
    frames = FRAMES.astype(float)
    frames[7, 2] = value
    return frames


def check_parameter_names(error):
    """Assert that `error` names no command-line flag, and in backticks only parameters of the function called."""
    called = next(entry for entry in error.traceback if str(entry.path) != __file__)
    assert not re.search(r"--[a-z]", str(error.value))
    assert set(re.findall(r"`(\w+)[^`]*`", str(error.value))) <= set(called.frame.code.getargs(var=True))


@pytest.mark.parametrize("name", FRAME_FUNCTIONS)
def test_result_is_independent_of_array_layout(name):
    original, expected = FRAMES.copy(), FRAME_FUNCTIONS[name](FRAMES)
    strided, read_only = FRAMES.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3], np.broadcast_to(FRAMES, FRAMES.shape)
    layouts = [np.asfortranarray(FRAMES), FRAMES.astype(float), FRAMES.astype(">f4"), strided, read_only, original]
    for frames in (*layouts, pd.DataFrame(FRAMES), FRAMES.tolist()):
        np.testing.assert_array_equal(FRAME_FUNCTIONS[name](frames), expected)
    np.testing.assert_array_equal(original, FRAMES)


@pytest.mark.parametrize("name", FRAME_FUNCTIONS)
def test_invalid_frames_are_rejected(name):
    shapes = [FRAMES[0], FRAMES[:0], FRAMES[:, :0], FRAMES[None, None], [[1, 2], [3]], [FRAMES, FRAMES[:, :3]], [], {}]
    invalid_numbers = [np.inf, 1e30, 1e300] + [np.nan] * (name != "speaker_information")  # there NaN is undefined
    values = [*map(make_frames_with, invalid_numbers), FRAMES.astype(complex), FRAMES.astype(str)]
    for frames in (*shapes, *values, None, 3, "frames.npy", UBM, np.ma.masked_less(FRAMES, 0)):
        with pytest.raises(spkmi.InputError) as error:
            FRAME_FUNCTIONS[name](frames)
        check_parameter_names(error)


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda: spkmi.FrontEnd(sample_rate="8000"), "`sample_rate`.*got '8000'"),
        (lambda: spkmi.FrontEnd(high_freq=9000), "`high_freq`.*4000.*9000"),
        (lambda: spkmi.FrontEnd(num_ceps=99), "`num_ceps`.*99"),
        (lambda: spkmi.FrontEnd(low_freq=3900), "`low_freq`"),
        (lambda: spkmi.FrontEnd(delta_order=9), "`delta_order`.*9"),
        (lambda: spkmi.CostModel(p_target=2), "`p_target`.*2"),
        (lambda: spkmi.detect_speech(FRAMES, energy_column=0, deviations=np.nan), "`deviations`.*nan"),
        (lambda: spkmi.train_ubm(FRAMES, 0), "`num_gauss`.*got 0"),
        (lambda: spkmi.train_ubm(FRAMES, 2, num_iters=-1), "`num_iters`.*got -1"),
        (lambda: spkmi.rank_features(FRAMES, SPEAKERS, num_bins=1), "`num_bins`.*got 1"),
        (lambda: spkmi.rank_features(FRAMES, SPEAKERS, "conditional"), "`criterion`.*conditional_ranking"),
        (lambda: spkmi.conditional_ranking(FRAMES, SPEAKERS, seed=-1), "`seed`.*got -1"),
        (lambda: spkmi.speaker_information(FRAMES, SPEAKERS, sample_frames=0), "`sample_frames`.*got 0"),
        (lambda: spkmi.FrontEnd().features(np.zeros((2, 8000)), 8000), r"`samples`.*\(2, 8000\)"),
        (lambda: spkmi.FrontEnd().features(np.zeros(10), 8000), "`samples`.*20 ms"),
        (lambda: spkmi.FrontEnd().features(np.full(800, np.nan), 8000), "NaN"),
        (lambda: spkmi.detect_speech(FRAMES), "energy_column"),
        (lambda: spkmi.detect_speech(FRAMES, energy_column=4), "`energy_column`.*0 to 3, got 4"),
        (lambda: spkmi.read_audio(None), "`path`.*got None"),
        (lambda: spkmi.train_ubm(FRAMES, 2.5), "`num_gauss`.*got 2.5"),
        (lambda: spkmi.train_ubm(FRAMES, 1024), "`num_gauss`.*640.*got 1024"),
        (lambda: spkmi.Gmm([1], [[0]], [[0]]), "`variances`.*got 0"),
        (lambda: spkmi.Gmm([0.5, 0.5], [[0]], [[1]]), "`weights`.*got 2"),
        (lambda: UBM.adapt(FRAMES[:, :3]), "`frames`.*got 3"),
        (lambda: UBM.adapt(FRAMES, relevance=np.nan), "`relevance`.*got nan"),
        (lambda: UBM.score([], FRAMES), "`models`.*at least one"),
        (lambda: UBM.score([FRAMES], FRAMES), "`models`.*got ndarray"),
        (lambda: UBM.score(spkmi.train_ubm(FRAMES, 2), FRAMES), "`models`.*weights"),
        (lambda: UBM.score(UBM, FRAMES, top=0), "`top`.*got 0"),
        (lambda: spkmi.eer([1, 0], [0.3, 0.8]), "`is_target`.*got 0.3"),
        (lambda: spkmi.eer([1, np.nan], [1, 0]), "`scores`.*NaN"),
        (lambda: spkmi.eer([1, 0], ["target", "spoof"]), "`is_target`.*got spoof. Remove"),
        (lambda: spkmi.eer([], []), "`is_target`.*got 0"),
        (lambda: spkmi.cllr([1, 2], [1]), r"`is_target`.*got \(1,\)"),
        (lambda: spkmi.min_dcf([1, 2], [1, 0], 0.01), "`costs`.*got float"),
        (lambda: spkmi.speaker_information(FRAMES, SPEAKERS[1:]), r"`speakers`.*\(640,\).*got \(639,\)"),
        (lambda: spkmi.speaker_information(FRAMES, SPEAKERS // 2), "`X`.*8 speakers.*got 5"),
        (lambda: spkmi.speaker_information(FRAMES, SPEAKERS, names="abcd"), "`names`.*got str"),
        (lambda: spkmi.speaker_information(FRAMES, SPEAKERS, groups={"pitch": [0, 1]}), "`groups`.*'pitch'"),
        (lambda: spkmi.conditional_ranking(FRAMES, np.arange(640)), "`X`.*2 speakers.*got 0"),
        (lambda: spkmi.conditional_ranking(FRAMES[:, :2], SPEAKERS, ubm=UBM), "`ubm`.*2 columns.*got 4"),
        (lambda: spkmi.write_features("unused", {"a 1": FRAMES}, {"a 1": "a"}), "got 'a 1'"),
        (lambda: spkmi.write_features("unused", {"a": FRAMES}, {}), "`speakers`.* a$"),
        (lambda: spkmi.write_features("unused", {"a": FRAMES}, ["a"]), "`speakers`.*got list"),
        (lambda: SYSTEM.enroll(None, 8000), "`recordings`.*NoneType"),
        (lambda: SYSTEM.enroll(np.zeros(8000), 8000), r"`recordings`.*\(8000,\).*\[samples\]"),
        (lambda: SYSTEM.enroll(np.zeros((8000, 1)), 8000), r"`recordings`.*\(8000, 1\).*\[samples\]"),
        (lambda: SYSTEM.enroll(np.zeros((2, 8000)), 8000), r"`recordings`.*\(2, 8000\).*\[samples\]"),
        (lambda: SYSTEM.enroll([0.0] * 8000, 8000), r"`recordings`.*\[samples\]"),
        (lambda: SYSTEM.enroll([np.zeros((8000, 2))], 8000), r"`recordings\[0\]`.*2 channels"),
        (lambda: SYSTEM.recognize([MODEL], np.zeros(8000), 8000), "`models`.*got list"),
        (lambda: SYSTEM.verify(MODEL, np.zeros(8000), 8000, 0), "`costs`.*CostModel, got int"),
    ],
)
def test_error_names_parameter(call, pattern):
    with pytest.raises(spkmi.InputError, match=pattern) as error:
        call()
    check_parameter_names(error)


def test_allow_nan_does_not_allow_infinity():
    assert np.isnan(as_recordings([make_frames_with(np.nan)], "X", allow_nan=True)[0][0][7, 2])
    with pytest.raises(spkmi.InputError, match="column 2"):
        as_recordings([make_frames_with(np.inf)], "X", allow_nan=True)


def test_public_names_are_documented():
    table = (ROOT / "docs/api.md").read_text(encoding="utf-8").partition("## Every public name")[2]
    documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| (`.*?) \|", table)))
    assert sorted(documented) == sorted(spkmi.__all__) == sorted(set(dir(spkmi)) - {"__version__"})
    assert [
        name for name in documented if not vars(getattr(spkmi, name)).get("__doc__", getattr(spkmi, name).__doc__)
    ] == []


def test_manual_baseline_matches_recipe_scores(demo, tmp_path):
    (tmp_path / "demo").symlink_to(demo)
    listing = "\nopen('scores', 'w').writelines(f'{m} {t} {s}\\n' for (m, t, _), s in zip(trials, trial_scores))"
    run_checked(
        sys.executable, "-c", read_examples("docs/api.md", "python") + listing, cwd=tmp_path, env={"MPLBACKEND": "agg"}
    )
    assert read_scores(tmp_path / "scores") == pytest.approx(read_scores(demo / "exp/baseline/scores"), abs=1e-4)


def test_import_has_no_side_effects_without_scikit_learn():
    script = """
import gc, logging, os, sys, warnings
sys.modules["sklearn"] = None
import spkmi
assert not {"numpy", "numba"} & sys.modules.keys()
import numpy, soundfile
def get_settings():
    return dict(os.environ), gc.get_threshold(), numpy.geterr(), list(warnings.filters), list(logging.root.handlers)
before = get_settings()
from spkmi import *
assert get_settings() == before
try:
    spkmi.FeatureSelector
except ImportError as error:
    print(error)
"""
    assert "pip install" in run_checked(sys.executable, "-c", script)
