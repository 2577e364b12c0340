import pytest
import soundfile
from scoring_data import export_demo_audio
from support import read_scores

import spkmi as api


@pytest.mark.parametrize("name", ["baseline", "sweep/lda/34", "ablation/cosine"])
def test_system_reproduces_calibrated_scores(spkmi, demo, tmp_path, name):
    spkmi("calibrate_scores", demo / "data/test/trials", demo / "exp" / name / "scores", tmp_path / "llrs")
    spkmi("package_system", tmp_path / "llrs", tmp_path / "system")
    system, test = api.System.load(tmp_path / "system"), export_demo_audio(demo, "5002", tmp_path)
    model = system.enroll([soundfile.read(export_demo_audio(demo, "M7000", tmp_path))[0]], 8000)
    expected = read_scores(tmp_path / "llrs")["M7000", test.stem]
    assert system.verify(model, *soundfile.read(test)).llr == pytest.approx(expected, abs=1e-3)


def test_rejects_uncalibrated_scores(spkmi, trained):
    assert "calibrate_scores" in spkmi.expect_error("package_system", trained / "scores", trained / "system")


def test_rejects_imported_features(spkmi, trained):
    spkmi("calibrate_scores", trained / "trials", trained / "scores", trained / "llrs")
    assert "make_feats" in spkmi.expect_error("package_system", trained / "llrs", trained / "system")


def test_rejects_changed_ubm(spkmi, trained):
    spkmi("calibrate_scores", trained / "trials", trained / "scores", trained / "llrs")
    spkmi("train_ubm", "--num-gauss", 2, trained / "background", trained / "ubm")
    spkmi("adapt_map", trained / "ubm", trained / "enroll", trained / "models")
    assert "models/final.dubm" in spkmi.expect_error("package_system", trained / "llrs", trained / "system")


def test_rejects_normalized_llr_scores(spkmi, demo, tmp_path):
    spkmi("calibrate_scores", demo / "data/test/trials", demo / "exp/ablation/z-norm/scores", tmp_path / "llrs")
    assert "z-norm of llr" in spkmi.expect_error("package_system", tmp_path / "llrs", tmp_path / "system")
