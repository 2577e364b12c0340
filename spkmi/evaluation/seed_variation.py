"""The variation of an error rate between UBM seeds, pooled over the systems of an experiment.

Two or three repeats say little about one system's variance. So all systems share one dispersion, the ratio of the
variance to the mean, as in a quasi-Poisson model of the number of errors.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import sqrt
from statistics import fmean, variance

from spkmi.evaluation.bootstrap import Estimate, average_estimates

# One system's estimate in each repeat, by an id of the score file. Systems that share a file must use the same id.
type Repeats = Mapping[str, Estimate]


def _fit_dispersion(systems: Sequence[Repeats]) -> tuple[float, int]:
    """Return the pooled dispersion of `systems` and its degrees of freedom. Systems with equal repeats count once."""
    samples = {frozenset(repeats): [estimate.value for estimate in repeats.values()] for repeats in systems}
    valid_samples = [values for values in samples.values() if len(values) > 1 and any(values)]
    degrees_of_freedom = sum(len(values) - 1 for values in valid_samples)
    total = sum((len(values) - 1) * variance(values) / fmean(values) for values in valid_samples)
    return total / max(degrees_of_freedom, 1), degrees_of_freedom


def average_repeats(systems: Sequence[Repeats]) -> list[Estimate]:
    """Return the mean of each of `systems`, with an interval that covers the speakers and the seeds.

    A system with one repeat gets the others' dispersion. If none has two, the intervals cover only the speakers.
    """
    dispersion, degrees_of_freedom = _fit_dispersion(systems)
    means = []
    for repeats in systems:
        mean = average_estimates(list(repeats.values()))
        seed_errors = dict.fromkeys(repeats, sqrt(dispersion * mean.value) / len(repeats))
        means.append(replace(mean, seed_errors=seed_errors, degrees_of_freedom=degrees_of_freedom, minimum=0))
    return means
