import numpy as np
import pytest
from support import make_random_gmm

from spkmi.errors import InputError
from spkmi.io.kaldi_gmm import read_gmm, write_gmm


@pytest.mark.parametrize("seed", range(20))
def test_gmm_round_trips(tmp_path, seed):
    rng = np.random.default_rng(seed)
    expected = make_random_gmm(rng, *rng.integers(1, 9, 2))
    write_gmm(tmp_path / "final.dubm", expected)
    actual = read_gmm(tmp_path / "final.dubm")
    for name in ("weights", "means", "variances"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=3e-7)


def test_read_gmm_rejects_every_truncation(tmp_path, rng):
    path = tmp_path / "final.dubm"
    write_gmm(path, make_random_gmm(rng, 2, 3))
    content = path.read_bytes()
    for size in range(len(content) - 1):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=r"final\.dubm"):
            read_gmm(path)
