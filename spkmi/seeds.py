"""Random generators seeded by an id, so that a draw does not depend on the rest of the data or the batch."""

import zlib

import numpy as np


def create_rng(name: str, *seeds: int) -> np.random.Generator:
    """Create a generator that depends only on the id `name` and on `seeds`."""
    return np.random.default_rng([zlib.crc32(name.encode()), *seeds])
