import numpy as np

from spkmi.gmm.em import fit_single_gaussian
from spkmi.gmm.ubm import split_components


def test_split_components_preserves_mean_at_any_size(rng):
    gmm = fit_single_gaussian(rng.normal(3, 2, (100, 4)))
    mean, sizes = gmm.means[0], []
    while gmm.size < 11:
        gmm = split_components(gmm, 11, rng)
        sizes.append(gmm.size)
    assert sizes == [2, 4, 8, 11]
    np.testing.assert_allclose(gmm.weights @ gmm.means, mean)
