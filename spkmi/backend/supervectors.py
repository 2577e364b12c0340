"""MAP-adapted speaker models and their supervectors, and the backend that scores the cosine between those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import add
from typing import ClassVar

import numpy as np

from spkmi.arrays import Floats
from spkmi.backend.interface import BackendSettings, FrameBlocks
from spkmi.backend.vectors import CosineBackend
from spkmi.gmm.adaptation import MapOptions, adapt_means, compute_map_means
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import compute_statistics


def _to_supervector(ubm: DiagGmm, means: Floats) -> Floats:
    """Scale the offsets of `means` from those of `ubm`; both are components × dim.

    Half the squared distance between two supervectors bounds the KL divergence of their models.
    """
    return ((means - ubm.means) * ubm.offset_scale).astype(np.float32)


def compute_supervectors(ubm: DiagGmm, utterances: Iterable[Floats]) -> Floats:
    """Adapt `ubm` to each of `utterances` at the default relevance. Return utterances × components × dim."""
    models = (adapt_means(ubm, [frames], MapOptions.relevance).astype(np.float32) for frames in utterances)
    return np.array([_to_supervector(ubm, means) for means in models])


@dataclass(frozen=True, eq=False)
class MapBackend:
    """The enrolment methods of a `ScoringBackend` whose speaker model is the MAP-adapted means of a UBM."""

    parameter_file: ClassVar[str] = "final.dubm"

    ubm: DiagGmm
    settings: BackendSettings
    nap_matrix: Floats | None = None

    @property
    def feature_distribution(self) -> DiagGmm:
        return self.ubm

    @property
    def fingerprint(self) -> bytes:
        return self.ubm.means.tobytes() + self.ubm.variances.tobytes()

    def compute_model(self, blocks: FrameBlocks) -> Floats:
        remaining_blocks = iter(blocks)
        if (first_block := next(remaining_blocks, None)) is None:
            return self.ubm.means.astype(np.float32)
        return adapt_means(self.ubm, chain([first_block], remaining_blocks), self.settings.relevance).astype(np.float32)

    def embed_model(self, model: Floats) -> Floats:
        return _to_supervector(self.ubm, model).ravel()


class SupervectorCosineBackend(MapBackend, CosineBackend):
    def compute_contributions(self, bank: Floats, segments: Sequence[Floats]) -> Floats:
        """Fix the utterance's counts and supervector norm, so that the cosine is linear in each of `segments`."""
        ubm, relevance = self.ubm, self.settings.relevance
        totals = reduce(
            add, (compute_statistics(ubm, segment, with_second_order=False) for segment in segments if len(segment))
        )
        test_model = compute_map_means(ubm, totals, relevance)
        projected_norm = max(float(np.vdot(self.embed_model(test_model), self.create_bank([test_model], 1))), 1e-20)
        counts = totals.occupancy[:, None] + relevance
        weights = bank[0].reshape(ubm.means.shape) * ubm.offset_scale / counts / projected_norm

        def compute_contribution(segment: Floats) -> float:
            statistics = compute_statistics(ubm, segment, with_second_order=False)
            return float(np.vdot(weights, statistics.first_order - statistics.occupancy[:, None] * ubm.means))

        return np.array([compute_contribution(segment) if len(segment) else 0.0 for segment in segments])
