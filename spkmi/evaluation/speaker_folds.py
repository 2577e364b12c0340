"""The two speakers of each trial, and deterministic folds of those speakers."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from spkmi.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class TrialSpeakers:
    """The speaker of each trial's model and of its test utterance."""

    names: list[str]
    model: Ints  # an index into `names` for each trial
    test: Ints

    @classmethod
    def from_trials(
        cls, model_speakers: Sequence[str], model: Ints, test_speakers: Sequence[str], test: Ints, is_target: Bools
    ) -> TrialSpeakers:
        """Build from each trial's index `model` into `model_speakers` and `test` into `test_speakers`.

        Speaker names that a target trial connects are merged into one speaker.
        """
        names = sorted({*model_speakers, *test_speakers})
        index_by_name = {name: index for index, name in enumerate(names)}
        model = np.array([index_by_name[name] for name in model_speakers], np.int32)[model]
        test = np.array([index_by_name[name] for name in test_speakers], np.int32)[test]
        graph = coo_array((np.ones(is_target.sum()), (model[is_target], test[is_target])), shape=(len(names),) * 2)
        components = connected_components(graph, directed=False)[1]
        first_indices = np.unique(components, return_index=True)[1]
        return cls([names[index] for index in first_indices], components[model], components[test])

    def select_trials(self, mask: Bools) -> TrialSpeakers:
        return TrialSpeakers(self.names, self.model[mask], self.test[mask])

    def count_model_speakers(self, trials: Bools | Ints) -> int:
        """Count the distinct model speakers of `trials`, a mask or an index array."""
        return int(np.count_nonzero(np.bincount(self.model[trials])))

    def assign_folds(self, fold_count: int) -> Ints:
        """Return each speaker's fold, from 0 to `fold_count` − 1. It depends only on the ids, not on seed or scores."""
        digests = [hashlib.sha256(name.encode()).hexdigest() for name in self.names]
        return np.argsort(np.argsort(digests)) % fold_count

    def is_in_first_half(self) -> Bools:
        """Return whether each speaker is in the first of two folds."""
        return self.assign_folds(2) == 0

    def split_trials_by_half(self) -> tuple[Bools, Bools]:
        """Return the mask of the trials with both speakers in the first half, and the same for the second half."""
        is_first = self.is_in_first_half()
        return is_first[self.model] & is_first[self.test], ~is_first[self.model] & ~is_first[self.test]
