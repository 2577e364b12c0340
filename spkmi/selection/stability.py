"""How often a ranking selects each feature when its speakers are resampled.

The speakers are split at random into two halves, and each half ranks the features. A feature counts as selected if
both halves select it: complementary pairs stability selection. A bootstrap would not do, because its resamples share
most of their speakers, and so agree on features that only fit the sample's noise.
"""

from collections.abc import Callable

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.selection.mutual_information import compute_entropy
from spkmi.selection.ranking import RankingInputs, apply_criterion

SPLIT_COUNT = 50
# The halves rank only this many of the best columns, which bounds the cost.
MAX_CANDIDATE_COUNT = 128
# Each half needs two speakers.
_MIN_SPEAKER_COUNT = 4
# The lengths of the lists of best features, in a summary and in a table.
SHORT_LIST_SIZE, LONG_LIST_SIZE = 5, 12

# By list size K: for each rank, the fraction of the splits in which both halves have that feature in their top K.
# It is empty if it is unknown, as with too few speakers.
type Stability = dict[int, Floats]


def estimate_stability(order: list[int], group_count: int, rank_half: Callable[[Ints], Ints], seed: int) -> Stability:
    """Estimate the stability of `order` by splitting `group_count` speakers, or groups of speakers, at random.

    `rank_half` takes the group indices of one half, and returns column indices with the best first.
    """
    if group_count < _MIN_SPEAKER_COUNT:
        return {}
    # If nearly all columns were selected, every frequency would be high.
    counts = {min(size, max(len(order) // 2, 1)): np.zeros(len(order)) for size in (SHORT_LIST_SIZE, LONG_LIST_SIZE)}
    rng = np.random.default_rng(seed)
    for _ in range(SPLIT_COUNT):
        first, second = map(rank_half, np.array_split(rng.permutation(group_count), 2))
        for size, column_counts in counts.items():
            column_counts[np.intersect1d(first[:size], second[:size])] += 1
    return {size: column_counts[order] / SPLIT_COUNT for size, column_counts in counts.items()}


def estimate_histogram_stability(
    criterion: str, inputs: RankingInputs, order: list[int], speaker_counts: Ints
) -> Stability:
    """Estimate the stability of `order`, the result of `criterion` on `inputs`.

    Each half has its own relevance, from `speaker_counts` (speakers, dim, bins). The redundancy does not depend on the
    speaker labels, and is that of `inputs`.
    """
    candidates, rng = np.sort(order[:MAX_CANDIDATE_COUNT]), np.random.default_rng(inputs.seed)
    counts, redundancy = speaker_counts[:, candidates], inputs.redundancy[np.ix_(candidates, candidates)]
    frame_counts, entropies = counts[:, 0].sum(axis=1), compute_entropy(counts)

    def compute_relevance(speakers: Ints) -> Floats:
        """Return H(X) − H(X | S) on `speakers`."""
        conditional_entropy = np.average(entropies[speakers], axis=0, weights=frame_counts[speakers])
        return compute_entropy(counts[speakers].sum(axis=0)) - conditional_entropy

    bias = compute_relevance(np.arange(len(counts))) - inputs.relevance[candidates]  # 0 unless `inputs` subtract one

    def rank_half(speakers: Ints) -> Ints:
        half_inputs = RankingInputs(compute_relevance(speakers) - bias, redundancy, int(rng.integers(1 << 32)))
        return candidates[apply_criterion(criterion, half_inputs)]

    return estimate_stability(order, len(counts), rank_half, inputs.seed)


def format_best_features(names: list[str], stability: Stability) -> str:
    """List the best of the ranked `names`, each with its frequency in `stability` if that is known."""
    if not stability:
        return ", ".join(names[:SHORT_LIST_SIZE])
    size = min(stability)
    pairs = zip(names[:size], stability[size], strict=False)
    return ", ".join(f"{name} ({frequency:.0%})" for name, frequency in pairs)
