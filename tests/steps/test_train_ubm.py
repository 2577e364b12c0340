import numpy as np
import pytest
from support import compute_reference_log_likelihoods, draw_frames, make_random_gmm, read_scp, write_feature_directory

import spkmi as api
from spkmi.io.kaldi_gmm import read_gmm
from spkmi.pipeline import ubm_training


def record_e_steps(monkeypatch, interrupted_call=None):
    """Return a list that receives the frames of each E step. The call with the number `interrupted_call` raises."""
    batches, compute_statistics = [], ubm_training.compute_statistics

    def compute_recorded(gmm, frames):
        batches.append(frames)
        if len(batches) == interrupted_call:
            raise KeyboardInterrupt
        return compute_statistics(gmm, frames)

    monkeypatch.setattr(ubm_training, "compute_statistics", compute_recorded)
    return batches


@pytest.mark.parametrize("options", [[], ["--num-iters", 8]])
def test_train_ubm_resumes_from_last_step(spkmi, voices, monkeypatch, options):
    command = ["train_ubm", "--num-gauss", 4, *options, voices / "background"]
    with monkeypatch.context() as context:
        expected_batches = record_e_steps(context)
        spkmi(*command, voices / "expected")
    monkeypatch.setattr(ubm_training, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    batches = record_e_steps(monkeypatch, interrupted_call=len(expected_batches) - 2)
    assert "interrupted" in spkmi.expect_error(*command, voices / "resumed")
    assert not (voices / "resumed/final.dubm").exists()
    spkmi(*command, voices / "resumed")
    assert len(batches) == len(expected_batches) + 1
    assert (voices / "resumed/final.dubm").read_bytes() == (voices / "expected/final.dubm").read_bytes()


def test_default_frame_budget_is_independent_of_corpus_size(monkeypatch, rng):
    batches, frame_counts = record_e_steps(monkeypatch), []
    for recording_count in (20, 400):
        api.train_ubm(list(rng.normal(size=(recording_count, 5000, 2))), 4)
        frame_counts.append(sum(map(len, batches)))
        batches.clear()
    assert frame_counts[0] == frame_counts[1] < 400 * 5000 / 10


def test_batches_sample_large_corpus_uniformly(monkeypatch):
    batches = record_e_steps(monkeypatch)
    frames = np.arange(3_000_000, dtype=np.float32)[:, None]
    api.train_ubm(np.split(frames, [100, 2_000_000]), 2)
    drawn = np.concatenate(batches).ravel()
    assert len(np.unique(drawn)) == len(drawn)
    for batch in (batches[0], batches[-1]):
        counts = np.histogram(batch, 4, (0, len(frames)))[0]
        np.testing.assert_allclose(counts, len(batch) / 4, rtol=0.15)


def test_num_iters_runs_that_many_full_passes(monkeypatch, rng):
    batches, frames = record_e_steps(monkeypatch), rng.normal(size=(10_000, 2))
    api.train_ubm(frames, 2, num_iters=3)
    assert sum(len(batch) == len(frames) for batch in batches) == 3


def test_command_and_api_write_identical_models(trained):
    api.train_ubm(read_scp(trained / "background/feats.scp"), 4).save(trained / "api.dubm")
    assert (trained / "api.dubm").read_bytes() == (trained / "ubm/final.dubm").read_bytes()


def test_frame_count_error_uses_spelling_of_each_interface(spkmi, voices):
    error = spkmi.expect_error("train_ubm", "--num-gauss", 6000, voices / "background", voices / "ubm")
    assert all(text in error for text in ("--num-gauss", "5400 frames", "6000", "feats.scp"))
    with pytest.raises(api.InputError, match=r"num_gauss.* 3 frames.* 4"):
        api.train_ubm(np.eye(3), 4)


def test_init_sets_default_num_gauss(spkmi, trained):
    init = ["--init", trained / "ubm/final.dubm"]
    assert "4 Gaussians × 3" in spkmi("train_ubm", *init, "--columns", "0-2", trained / "background", trained / "next")
    assert "--num-gauss" in spkmi.expect_error(
        "train_ubm", *init, "--num-gauss", 2, trained / "background", trained / "next"
    )


def test_empty_option_value_selects_default(spkmi, voices):
    spkmi("train_ubm", "--num-gauss", 2, voices / "background", voices / "ubm")
    empty_options = ["--seed", "", "--overwrite", "", "--nj=", "--num-gauss", 2, "--num_gauss", ""]
    assert "up to date" in spkmi("train_ubm", *empty_options, voices / "background", voices / "ubm")


def test_stochastic_em_reaches_likelihood_of_generating_mixture(rng):
    expected = make_random_gmm(rng, 8, 12)
    frames, held_out = draw_frames(rng, expected, 200_000), draw_frames(rng, expected, 5000)
    actual = api.train_ubm(frames, 16).log_likelihoods(held_out).mean()
    assert actual == pytest.approx(compute_reference_log_likelihoods(expected, held_out).mean(), abs=0.05)


def test_stochastic_em_keeps_every_component(rng):
    frames = rng.standard_t(3, size=(40_000, 50))
    assert api.train_ubm(frames, 128).weights.min() > 0.05 / 128


def test_train_ubm_recovers_generating_gaussians(spkmi, tmp_path, rng):
    means = np.array([[-18, -6], [-6, 6], [6, -6], [18, 6]])
    frames = rng.normal(means[rng.integers(4, size=40_000)], [1, 2])
    data = write_feature_directory(tmp_path / "data", {"u": frames})
    spkmi("train_ubm", "--num-gauss", 4, "--num-iters", 40, data, tmp_path)
    gmm = read_gmm(tmp_path / "final.dubm")
    assert sorted(np.round(gmm.means).tolist()) == means.tolist()
    variance_floor = 0.01 * frames[:, 0].var()
    np.testing.assert_allclose(gmm.variances, np.tile([variance_floor, 4], (4, 1)), rtol=0.05)


def test_training_from_init_raises_likelihood(spkmi, trained):
    frames = np.concatenate(list(read_scp(trained / "background/feats.scp").values()))
    init = ["--init", trained / "ubm/final.dubm"]
    spkmi("train_ubm", *init, "--num-iters", 8, trained / "background", trained / "continued")
    spkmi("train_ubm", *init, "--num-gauss", 7, trained / "background", trained / "grown")
    models = [read_gmm(trained / name / "final.dubm") for name in ("ubm", "continued", "grown")]
    assert [gmm.size for gmm in models] == [4, 4, 7]
    assert np.diff([compute_reference_log_likelihoods(gmm, frames).mean() for gmm in models]).min() > 0


def test_job_count_does_not_change_ubm(spkmi, tmp_path, rng):
    data = write_feature_directory(tmp_path / "data", {f"b-{index}": rng.normal(size=(9000, 6)) for index in range(9)})
    for job_count in (1, 5):
        spkmi("train_ubm", "--nj", job_count, "--num-gauss", 4, data, tmp_path / f"ubm{job_count}")
    assert (tmp_path / "ubm1/final.dubm").read_bytes() == (tmp_path / "ubm5/final.dubm").read_bytes()
