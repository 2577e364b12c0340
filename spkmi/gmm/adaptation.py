"""MAP adaptation of a UBM's means."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from spkmi.arrays import Floats
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import Statistics, compute_statistics
from spkmi.settings import Settings, option


@dataclass(frozen=True)
class MapOptions(Settings):
    relevance: float = option(14.0, "MAP relevance factor", minimum=1e-3)


def compute_map_means(ubm: DiagGmm, statistics: Statistics, relevance: float) -> Floats:
    """Average the frames in `statistics` with `relevance` pseudo-frames at each mean of `ubm`: (components, dim)."""
    return np.asarray((statistics.first_order + relevance * ubm.means) / (statistics.occupancy + relevance)[:, None])


def adapt_means(ubm: DiagGmm, blocks: Iterable[Floats], relevance: float) -> Floats:
    """Adapt the means of `ubm` to one speaker's `blocks`, each of shape (frames, dim)."""
    return compute_map_means(
        ubm, reduce(add, (compute_statistics(ubm, frames, with_second_order=False) for frames in blocks)), relevance
    )
