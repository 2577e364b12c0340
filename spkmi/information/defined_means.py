"""Sample means of features that have undefined values, such that the pattern of those values identifies no speaker."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from spkmi.arrays import Floats
from spkmi.information.sampling import SampleSet

# The standard deviation of fewer values is biased by their count, which may depend on the speaker.
_SUFFICIENT_VALUE_COUNT = 10
_SUFFICIENT_FRACTION = 0.25  # for shorter samples

type _TermFunction = Callable[[Floats], Floats]


def _split_defined_terms(compute_terms: _TermFunction, frames: Floats) -> Floats:
    """Return the terms of `frames` with 0 for NaN, followed by a column of 1 or 0 for whether each is defined."""
    terms = compute_terms(frames)
    return np.hstack([np.nan_to_num(terms), ~np.isnan(terms)])


def _compute_defined_means(split_means: Floats, samples: SampleSet) -> Floats:
    """Convert `split_means`, the means of `_split_defined_terms` over `samples`, to means of the defined terms.

    A sample with too few defined values takes the mean of a random other sample. Any constant would make the speakers
    who lack a column resemble each other.
    """
    means, fractions = np.hsplit(split_means, 2)
    counts = np.rint(fractions * samples.sizes[:, None])
    is_sufficient = (counts >= _SUFFICIENT_VALUE_COUNT) | (fractions >= _SUFFICIENT_FRACTION)
    means = np.divide(means, fractions, out=np.zeros_like(means), where=is_sufficient)
    # Equal draws for all terms give a column's mean and mean square the same donor.
    draws = np.random.default_rng(0).random(len(means))
    for term_means, is_donor in zip(means.T, is_sufficient.T, strict=True):
        if len(donors := term_means[is_donor]):
            term_means[~is_donor] = donors[(draws[~is_donor] * len(donors)).astype(int)]
    return means


def average_defined_terms(
    average_terms: Callable[[_TermFunction, int, Sequence[SampleSet]], list[Floats]],
    compute_terms: _TermFunction,
    term_count: int,
    sample_sets: Sequence[SampleSet],
) -> list[Floats]:
    """Return `average_terms(compute_terms, term_count, sample_sets)`, but over the terms that are not NaN."""
    split_means = average_terms(partial(_split_defined_terms, compute_terms), 2 * term_count, sample_sets)
    return list(map(_compute_defined_means, split_means, sample_sets, strict=True))
