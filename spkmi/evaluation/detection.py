"""The detection cost model and the DET curve, with its EER and minimum DCF. Tied scores share one threshold."""

from dataclasses import dataclass

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.settings import Settings, option


@dataclass(frozen=True)
class CostModel(Settings):
    """The costs of the two error types, and the prior probability of a target. The defaults are NIST's before 2010.

    Example:
        spkmi.CostModel(c_miss=1, c_fa=1, p_target=0.05)
    """

    c_miss: float = option(10.0, "cost of a miss", minimum=1e-9)
    c_fa: float = option(1.0, "cost of a false alarm", minimum=1e-9)
    p_target: float = option(0.01, "prior probability of a target trial", minimum=1e-9, maximum=1 - 1e-9)

    def compute_dcf[Rate: (float, Floats)](self, miss: Rate, false_alarm: Rate) -> Rate:
        """Return the detection cost (DCF) at the error rates `miss` and `false_alarm`, given as fractions."""
        return self.c_miss * self.p_target * miss + self.c_fa * (1 - self.p_target) * false_alarm

    @property
    def threshold(self) -> float:
        """The Bayes threshold: the log-likelihood ratio above which accepting costs less than rejecting."""
        return float(np.log(self.c_fa * (1 - self.p_target) / (self.c_miss * self.p_target)))

    @property
    def blind_cost(self) -> float:
        """The cost of the better constant decision, which normalises the DCF."""
        return min(self.c_miss * self.p_target, self.c_fa * (1 - self.p_target))


def _compute_cumulative_fractions(counts: Ints) -> Floats:
    """Return the cumulative distribution of `counts` along the last axis, with a leading 0."""
    cumulative = np.cumulative_sum(counts, axis=-1, dtype=counts.dtype, include_initial=True)
    return cumulative / cumulative[..., -1:]


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """Error rates along the last axis, from accepting every trial to accepting none."""

    miss: Floats
    false_alarm: Floats

    @classmethod
    def from_counts(cls, targets: Ints, impostors: Ints) -> ErrorCurve:
        """Build the curve from the counts of `targets` and `impostors` at each score level, in ascending order."""
        return cls(_compute_cumulative_fractions(targets), 1 - _compute_cumulative_fractions(impostors))

    def compute_eer(self) -> Floats:
        """Return the EER in percent, interpolated linearly between the two thresholds where the rates cross."""
        crossing = (self.miss >= self.false_alarm).argmax(axis=-1, keepdims=True)
        miss0, miss1, alarm0, alarm1 = (
            np.take_along_axis(rate, index, axis=-1)[..., 0]
            for rate in (self.miss, self.false_alarm)
            for index in (crossing - 1, crossing)
        )
        return 100 * (miss0 + (miss1 - miss0) * (alarm0 - miss0) / (alarm0 - miss0 + miss1 - alarm1))

    def compute_min_dcf(self, costs: CostModel) -> Floats:
        """Return the lowest detection cost under `costs`, without normalisation."""
        return costs.compute_dcf(self.miss, self.false_alarm).min(axis=-1)


@dataclass(frozen=True, eq=False)
class ScoreLevels:
    """Trials grouped by score. A run of scores of one trial type is one level, because the curve is linear there."""

    scores: Floats
    is_target: Bools
    thresholds: Floats  # point i of the curve accepts the scores at or above threshold i
    trial_counts: Ints  # (2, levels): targets, then impostors

    @classmethod
    def from_scores(cls, scores: Floats, is_target: Bools) -> ScoreLevels:
        """Group the trials by `scores`. Both `scores` and `is_target` have the shape (trials,)."""
        scores_by_type = scores[is_target], scores[~is_target]
        for values in scores_by_type:
            values.sort()
        # A level can start only at a score of the minority type, or at the next score of the majority type.
        minority, majority = sorted(scores_by_type, key=len)
        successors = np.searchsorted(majority, minority, "right")
        starts = np.unique(np.concatenate([minority, majority[:1], majority[successors[successors < len(majority)]]]))
        counts = np.array([np.diff(np.searchsorted(values, starts), append=len(values)) for values in scores_by_type])
        type_masks = (counts[0] > 0) + 2 * (counts[1] > 0)  # 3 is a tie between targets and impostors
        offsets = np.flatnonzero(np.append(True, (type_masks[1:] != type_masks[:-1]) | (type_masks[1:] == 3)))
        return cls(scores, is_target, np.append(starts[offsets], np.inf), np.add.reduceat(counts, offsets, axis=1))

    @property
    def count(self) -> int:
        """The number of levels."""
        return len(self.thresholds) - 1

    def compute_level_indices(self) -> Ints:
        """Return the level of each trial."""
        return np.searchsorted(self.thresholds[1:], self.scores, "right").astype(np.int32)

    def compute_curve(self) -> ErrorCurve:
        return ErrorCurve.from_counts(*self.trial_counts)

    def find_min_dcf_threshold(self, costs: CostModel) -> float:
        """Return the threshold with the lowest detection cost under `costs`."""
        curve = self.compute_curve()
        return float(self.thresholds[costs.compute_dcf(curve.miss, curve.false_alarm).argmin()])
