"""Speaker information as 1 − Cllr in bits, cross-validated over speakers.

It is a lower bound on the mutual information between a pair of samples and whether they have the same speaker.
"""

from itertools import combinations

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.backend.calibration import Calibration
from spkmi.evaluation.bootstrap import BootstrapOptions, Estimate
from spkmi.evaluation.verification_metrics import compute_trial_costs
from spkmi.information.scatter import SessionLabels, select_multi_session
from spkmi.information.two_covariance import SamplePairs, fit_models

FOLD_COUNT = 4
# A fold needs two speakers for its non-target pairs.
MIN_SPEAKER_COUNT = 2 * FOLD_COUNT
_PAIRS_PER_FOLD = 1000


def compute_held_out_costs(
    calibration_scores: Floats,
    calibration_is_target: Bools,
    test_scores: Floats,
    test_is_target: Bools,
    speaker_count: int,
) -> Floats:
    """Return the cost in bits of each of `test_scores` (systems, pairs), calibrated on `calibration_scores`."""
    # `speaker_count` speakers cannot support larger odds, and one outlying session would have an unbounded cost.
    max_llr = np.log(4 * speaker_count)
    calibration = Calibration.fit(calibration_scores, calibration_is_target, speaker_count=speaker_count)
    return compute_trial_costs(calibration.compute_llrs(test_scores).clip(-max_llr, max_llr), test_is_target)


class _PairBootstrap:
    """A bootstrap over speakers, in which each extra or missing copy of a speaker adds or removes its pairs once.

    Weighting by the product of the two copy counts would triple the variance due to pairs, and a fold has few pairs.
    """

    def __init__(self, first_speaker: Ints, second_speaker: Ints, copy_counts: Floats) -> None:
        """Weight the pairs of `first_speaker` and `second_speaker` by `copy_counts` (replicates, speakers)."""
        speaker_count = copy_counts.shape[1]
        keys, self._group = np.unique(first_speaker * speaker_count + second_speaker, return_inverse=True)
        first, second = np.divmod(keys, speaker_count)
        # The first row is the original data.
        copy_counts = np.vstack([np.ones(speaker_count, np.float32), copy_counts])
        self._is_target = first == second
        self._weights = copy_counts[:, first] + ~self._is_target * (copy_counts[:, second] - 1)
        self._total_weights = self._sum_by_class(np.ones(len(self._group)))

    def _sum_by_class(self, values: Floats) -> Floats:
        """Return the weighted sums of `values` (pairs,) over targets and non-targets, of shape (replicates, 2)."""
        group_sums = np.bincount(self._group, values)
        return self._weights @ (group_sums * [self._is_target, ~self._is_target]).T.astype(np.float32)

    def estimate_mean(self, values: Floats) -> Estimate:
        """Estimate the mean of `values` (pairs,), with equal weight on targets and non-targets."""
        with np.errstate(invalid="ignore", divide="ignore"):
            means = (self._sum_by_class(values) / self._total_weights).mean(axis=1, dtype=float)
        return Estimate(float(means[0]), means[1:])


class CrossValidator:
    """The folds and pairs for one labelling of the samples. They are reused for every set of columns."""

    def __init__(self, speaker: Ints, session: Ints, bootstrap: BootstrapOptions) -> None:
        rng = np.random.default_rng(bootstrap.seed)
        self._rows = select_multi_session(speaker, session)
        speakers, speaker = np.unique(speaker[self._rows], return_inverse=True)
        sessions = SessionLabels(speaker, session[self._rows])
        self.speaker_count, self.sample_count = len(speakers), len(self._rows)
        if not self.has_enough_speakers:
            return
        # Bits are quadratic in a weak effect, and the bootstrap misses an effect that so few session pairs can hide.
        self.resolution_bits = 3 / float(sessions.session_counts @ (sessions.session_counts - 1))
        sample_folds = (rng.permutation(self.speaker_count) % FOLD_COUNT)[speaker]
        self._fold_rows = [np.flatnonzero(sample_folds == fold) for fold in range(FOLD_COUNT)]
        self._fold_pairs = [
            SamplePairs.from_sessions(sessions.select_vectors(rows), _PAIRS_PER_FOLD, rng) for rows in self._fold_rows
        ]
        exclusions = [*combinations(range(FOLD_COUNT), 1), *combinations(range(FOLD_COUNT), 2)]
        training_rows = {excluded: np.flatnonzero(~np.isin(sample_folds, excluded)) for excluded in exclusions}
        self._training_sets = {
            excluded: (rows, sessions.select_vectors(rows)) for excluded, rows in training_rows.items()
        }
        first_speaker = np.concatenate([pairs.first_speaker for pairs in self._fold_pairs])
        second_speaker = np.concatenate([pairs.second_speaker for pairs in self._fold_pairs])
        self._bootstrap = _PairBootstrap(
            first_speaker, second_speaker, bootstrap.draw_speaker_counts(self.speaker_count)
        )

    @classmethod
    def from_shuffled_labels(cls, speaker: Ints, session: Ints, bootstrap: BootstrapOptions) -> CrossValidator:
        """Build the control in which each `session` is assigned to a random `speaker`."""
        rows = select_multi_session(speaker, session)
        _, first_rows, session_indices = np.unique(session[rows], return_index=True, return_inverse=True)
        rng, shuffled_speaker = np.random.default_rng([bootstrap.seed, 1]), speaker.copy()
        shuffled_speaker[rows] = rng.permutation(speaker[rows][first_rows])[session_indices]
        return cls(shuffled_speaker, session, bootstrap)

    @property
    def has_enough_speakers(self) -> bool:
        return self.speaker_count >= MIN_SPEAKER_COUNT

    def estimate_bits(self, samples: Floats) -> Estimate:
        """Estimate 1 − Cllr of standardised `samples` (samples, dim) by nested cross-validation.

        A fold's model is trained on the other folds, and its calibration on scores of models that also exclude it.
        """
        samples = samples[self._rows]
        fold_samples = [samples[rows] for rows in self._fold_rows]
        scores: dict[tuple[tuple[int, ...], int], Floats] = {}  # by excluded folds and scored fold
        for excluded, (rows, sessions) in self._training_sets.items():
            models = fit_models(samples[rows], sessions)
            for fold in excluded:
                model_llrs = [model.score_pairs(fold_samples[fold], self._fold_pairs[fold]) for model in models]
                scores[excluded, fold] = np.concatenate(model_llrs, dtype=float)
        costs, is_target = [], self._fold_pairs[0].is_target
        for fold in range(FOLD_COUNT):
            inner_scores = [llrs for (excluded, scored), llrs in scores.items() if fold in excluded and scored != fold]
            calibration_set = np.hstack(inner_scores), np.tile(is_target, len(inner_scores))
            costs.append(compute_held_out_costs(*calibration_set, scores[(fold,), fold], is_target, self.speaker_count))
        return self._bootstrap.estimate_mean(1 - np.concatenate(costs))
