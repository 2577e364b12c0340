import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import write_feature_directory

from spkmi.io.kaldi_archive import read_matrix


def normalize_rows(matrix):
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def test_pca_and_one_gaussian_lda_match_scikit_learn(spkmi, tmp_path, rng):
    mixing = rng.normal(size=(4, 4))
    matrices = {f"s{n}-1": rng.normal(rng.normal(5, [3, 2, 1, 0.5]), 1, (300 + 50 * n, 4)) @ mixing for n in range(8)}
    data, frames = write_feature_directory(tmp_path / "data", matrices), np.concatenate(list(matrices.values()))
    speakers = np.concatenate([[key] * len(matrix) for key, matrix in matrices.items()])
    references = {
        "pca": PCA().fit(frames).components_,
        "lda": LinearDiscriminantAnalysis().fit(frames, speakers).scalings_.T,
    }
    for method, expected in references.items():
        spkmi("fit_projection", "--method", method, "--num-gauss", 1, data, tmp_path / method)
        actual = read_matrix(tmp_path / method / "transform.mat")
        cosines = (normalize_rows(actual) * normalize_rows(expected)).sum(axis=1)
        np.testing.assert_allclose(abs(cosines), 1, atol=1e-4)


def test_lda_separates_speakers_with_equal_means(spkmi, tmp_path, rng):
    matrices = {}
    for speaker in range(20):
        frames, component = rng.normal(size=(1000, 3)), np.resize([-1, 1], 1000)
        frames[:, 0] += 6 * component
        frames[:, 2] += rng.normal() * component
        matrices[f"s{speaker:02}-1"] = frames - frames.mean(axis=0)
    spkmi(
        "fit_projection",
        "--method",
        "lda",
        "--num-gauss",
        2,
        write_feature_directory(tmp_path / "data", matrices),
        tmp_path,
    )
    assert abs(normalize_rows(read_matrix(tmp_path / "transform.mat"))[0, 2]) > 0.98
