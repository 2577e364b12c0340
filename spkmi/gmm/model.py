"""A Gaussian mixture with diagonal covariances."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spkmi.arrays import Floats


@dataclass(frozen=True, eq=False)
class DiagGmm:
    """One mixture or, with a leading axis on every array, a stack of mixtures."""

    weights: Floats  # (components,)
    means: Floats  # (components, dim)
    variances: Floats  # (components, dim)

    @classmethod
    def from_stacks(cls, stacks: Iterable[DiagGmm]) -> DiagGmm:
        """Concatenate `stacks` along their leading axis."""
        parameters = ((stack.weights, stack.means, stack.variances) for stack in stacks)
        return cls(*map(np.concatenate, zip(*parameters, strict=True)))

    @property
    def size(self) -> int:
        """The number of components."""
        return int(self.means.shape[-2])

    @property
    def dim(self) -> int:
        return int(self.means.shape[-1])

    @cached_property
    def center(self) -> Floats:
        """The global mean. Kernels subtract it from frames, so that float32 squares stay accurate at a large mean."""
        return (self.weights.ravel() @ self.means.reshape(-1, self.dim) / self.weights.sum()).astype(np.float32)

    @cached_property
    def offset_scale(self) -> Floats:
        """The factor of each mean's offset in a supervector, of shape (components, dim)."""
        return np.sqrt(self.weights[..., None] / self.variances)

    @cached_property
    def coefficients(self) -> Floats:
        """The result of `compute_coefficients` at `center`."""
        return self.compute_coefficients(self.center)

    def select_dimensions(self, dimensions: Sequence[int]) -> DiagGmm:
        """Return the marginal over `dimensions`, which is exact because the covariances are diagonal."""
        return DiagGmm(self.weights, self.means[..., list(dimensions)], self.variances[..., list(dimensions)])

    def compute_log_constants(self, center: Floats | float = 0.0) -> Floats:
        """Compute each component's weighted log density at `center`. At 0 these are Kaldi's gconsts."""
        distance = (self.means - center) ** 2 / self.variances
        return np.log(self.weights) - 0.5 * (np.log(2 * np.pi * self.variances) + distance).sum(axis=-1)

    def compute_coefficients(self, center: Floats | float) -> Floats:
        """Compute the matrix that maps (1, y, y²), for y = frame − `center`, to the weighted log densities.

        Its shape is (components, 1 + 2 × dim).
        """
        coefficients = np.empty((*self.weights.shape, 1 + 2 * self.dim), np.float32)
        terms = (
            self.compute_log_constants(center)[..., None],
            (self.means - center) / self.variances,
            -0.5 / self.variances,
        )
        return np.concatenate(terms, axis=-1, out=coefficients)
