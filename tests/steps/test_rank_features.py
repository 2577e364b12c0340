import json

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import mutual_info_score
from support import read_fields, write_feature_directory

DEFAULT_EDGES = np.linspace(-4, 4, 33)[1:-1]


@pytest.fixture
def rank_matrices(spkmi, tmp_path):
    """Return a function from utterances and options to the ranking and the content of information.json."""

    def run_command(matrices, *options):
        spkmi("rank_features", *options, write_feature_directory(tmp_path / "data", matrices), tmp_path / "out")
        tables = json.loads((tmp_path / "out/information.json").read_text())
        return [int(column) for (column,) in read_fields(tmp_path / "out/ranking")], tables

    return run_command


def compute_reference_bits(first, second):
    return mutual_info_score(first, second) / np.log(2)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.8])
def test_redundancy_matches_gaussian_closed_form(rank_matrices, rng, correlation):
    frames = rng.multivariate_normal([50, -3], [[4, 2 * correlation], [2 * correlation, 1]], (2, 200_000))
    _, tables = rank_matrices({"a-1": frames[0], "b-1": frames[1]})
    assert tables["redundancy"][0][1] == pytest.approx(-0.5 * np.log2(1 - correlation**2), rel=0.02, abs=0.002)


def test_relevance_matches_quadrature_for_shifted_gaussians(rank_matrices, rng):
    grid = np.linspace(-12, 12, 4001)
    mixture = (norm.pdf(grid, -1) + norm.pdf(grid, 1)) / 2
    expected = -np.trapezoid(mixture * np.log2(mixture), grid) - 0.5 * np.log2(2 * np.pi * np.e)
    _, tables = rank_matrices(
        {f"{name}-1": rng.normal([mean, 0, 30 * mean], 1, (100_000, 3)) for name, mean in (("a", -1), ("b", 1))}
    )
    assert tables["relevance"] == pytest.approx([expected, 0, 1], abs=0.01)


def test_estimates_match_scikit_learn_on_same_bins(rank_matrices, rng):
    matrices = {
        f"s{n % 3}-{n}": rng.standard_t(3, (3000 + n, 3)).cumsum(axis=1).astype(np.float32) + n % 3 for n in range(7)
    }
    frames = np.concatenate(list(matrices.values())).astype(float)
    speakers = np.concatenate([[key[:2]] * len(matrix) for key, matrix in matrices.items()])
    bins = np.digitize((frames - frames.mean(axis=0)) / frames.std(axis=0), DEFAULT_EDGES).T
    _, tables = rank_matrices(matrices)
    np.testing.assert_allclose(tables["relevance"], [compute_reference_bits(x, speakers) for x in bins])
    np.testing.assert_allclose(tables["redundancy"], [[compute_reference_bits(x, y) for x in bins] for y in bins])


def test_shuffled_controls_match_label_permutation(rank_matrices, rng):
    matrices = {f"s{n:02}-1": rng.normal(n / 20, 1, (400, 4)) for n in range(60)}
    values = np.concatenate(list(matrices.values()))[:, 0]
    bins = np.digitize((values - values.mean()) / values.std(), DEFAULT_EDGES)
    shuffled = [compute_reference_bits(bins, rng.permutation(np.repeat(range(60), 400))) for _ in range(5)]
    _, tables = rank_matrices(matrices)
    assert np.mean(tables["shuffled_frames"]) == pytest.approx(np.mean(shuffled), rel=0.06)
    # With one recording for each speaker, shuffling recordings only renames the speakers.
    assert tables["shuffled_recordings"] == pytest.approx(tables["relevance"])


@pytest.fixture
def graded_matrices(rng):
    """Return utterances whose columns 0 to 3 have descending relevance. Column 4 is noise, and 5 duplicates 0."""
    matrices = {}
    offsets = np.column_stack([rng.permutation(np.linspace(-1.7, 1.7, 40)) for _ in range(5)]) * [1.2, 1, 0.9, 0.8, 0]
    for speaker, offset in enumerate(offsets):
        frames = rng.normal(offset, 1, (1500, 5))
        matrices[f"s{speaker:02}-1"] = np.column_stack([frames, frames[:, 0]])
    return matrices


@pytest.mark.parametrize("criterion", ["backward", "forward"])
def test_mrmr_ranks_duplicate_and_noise_last(rank_matrices, graded_matrices, criterion):
    ranking, tables = rank_matrices(graded_matrices, "--criterion", criterion)
    assert ranking[0] == 0
    assert set(ranking[-2:]) == {4, 5}
    assert tables["relevance"][4] == pytest.approx(tables["shuffled_frames"][4], rel=0.2)


def test_relevance_criterion_ignores_redundancy(rank_matrices, graded_matrices):
    assert rank_matrices(graded_matrices, "--criterion", "relevance")[0] == [0, 5, 1, 2, 3, 4]


def test_columns_option_preserves_column_indices(rank_matrices, graded_matrices, tmp_path):
    assert rank_matrices(graded_matrices, "--columns", "4,1-2")[0] == [1, 2, 4]
    assert read_fields(tmp_path / "out/columns") == [["1", "1"], ["2", "1-2"], ["3", "1-2,4"]]


def test_utterance_of_outliers_is_rejected(spkmi, tmp_path, rng):
    matrices = {f"s{n}-1": rng.normal(size=(300, 4)) for n in range(5)} | {"s2-2": np.full((300, 4), -9999)}
    assert "s2-2" in spkmi.expect_error("rank_features", write_feature_directory(tmp_path, matrices), tmp_path / "out")


@pytest.fixture
def data_with_ubm(spkmi, tmp_path, rng):
    """Return a data directory that contains ubm/. Column 0 is constant, and column 1 depends on the speaker."""
    means = {f"s{n}-{take}": [0, n / 4, 0, 0, 0, 0] for n in range(6) for take in range(2)}
    data = write_feature_directory(
        tmp_path, {key: rng.normal(mean, [0, 1, 1, 1, 1, 1], (300, 6)) for key, mean in means.items()}
    )
    spkmi("train_ubm", "--num-gauss", 2, data, data / "ubm")
    return data


def test_conditional_criterion_ranks_constant_column_last(spkmi, data_with_ubm):
    data = data_with_ubm
    spkmi("rank_features", "--criterion", "conditional", "--ubm", data / "ubm", data, data / "out")
    order = read_fields(data / "out/ranking")
    assert (order[0], order[-1]) == (["1"], ["0"])


def test_conditional_criterion_rejects_ubm_of_other_columns(spkmi, data_with_ubm):
    options = ["--criterion", "conditional", "--ubm", data_with_ubm / "ubm", "--columns", "1-2"]
    message = spkmi.expect_error("rank_features", *options, data_with_ubm, data_with_ubm / "out")
    assert str(data_with_ubm / "ubm") in message and "--columns" in message


@pytest.mark.parametrize("option", [("--criterion", "conditional"), ("--ubm", "ubm")])
def test_conditional_criterion_and_ubm_require_each_other(spkmi, tmp_path, option):
    message = spkmi.expect_error("rank_features", *option, tmp_path, tmp_path / "out")
    assert "--criterion conditional" in message and "--ubm" in message


@pytest.mark.parametrize("recording_count", [1, 2])
def test_conditional_criterion_finds_component_dependent_feature(spkmi, tmp_path, rng, recording_count):
    """Column 2 has opposite speaker shifts in the two components. Column 1 has a weak shift in both."""
    matrices = {}
    for speaker in range(16):
        conditional_shift, marginal_shift = rng.choice([-0.7, 0.7]), rng.normal(0, 0.25)
        for recording in range(recording_count):
            sign = rng.choice([-1, 1], 1500)
            means = np.column_stack([6 * sign, marginal_shift + 0 * sign, conditional_shift * sign, 0 * sign])
            matrices[f"s{speaker:02}-{recording}"] = means + rng.normal(size=(1500, 4))
    data = write_feature_directory(tmp_path / "data", matrices)
    spkmi("train_ubm", "--num-gauss", 4, "--num-iters", 20, data, tmp_path / "ubm")
    spkmi("rank_features", "--criterion", "conditional", "--ubm", tmp_path / "ubm", data, tmp_path / "conditional")
    spkmi("rank_features", "--criterion", "relevance", data, tmp_path / "relevance")
    assert read_fields(tmp_path / "conditional/ranking")[:2] == [["2"], ["1"]]
    assert read_fields(tmp_path / "relevance/ranking")[0] == ["1"]
