"""Verification metrics of score arrays. They equal those of compute_metrics."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes

from spkmi.api.arguments import as_array, as_costs, require_type
from spkmi.arrays import Bools, Floats
from spkmi.errors import InputError
from spkmi.evaluation import verification_metrics
from spkmi.evaluation.detection import CostModel, ErrorCurve, ScoreLevels
from spkmi.evaluation.score_polarity import check_score_polarity
from spkmi.io.trial_columns import LABELS, THIRD_LABEL_HINT
lazy from spkmi.reports.det_plots import add_det_curve, set_det_scales


def _parse_labels(is_target: np.ndarray) -> Bools:
    """Convert the flat array `is_target` to booleans, and require both trial types."""
    labels = is_target
    if labels.dtype.kind not in "biuf":
        labels = np.array([LABELS.get(str(label).lower(), -1) for label in is_target])
    if not (is_valid := (labels == 0) | (labels == 1)).all():
        has_scores = labels.dtype.kind == "f" and (labels != labels.round()).any()
        hint = "Pass the scores first: the argument order is (scores, is_target)." if has_scores else THIRD_LABEL_HINT
        raise InputError(
            f'`is_target` must contain booleans, 0/1 or "target"/"nontarget", got {is_target[is_valid.argmin()]}. '
            f"{hint}"
        )
    if labels.all() or not labels.any():
        raise InputError(
            "`is_target` must contain both target and impostor trials, "
            f"got {np.count_nonzero(labels)} targets in {len(labels)} trials"
        )
    return labels.astype(bool, copy=False)


def _validate_trials(scores: ArrayLike, is_target: ArrayLike, name: str = "scores") -> tuple[Floats, Bools]:
    """Return `scores` and `is_target` as flat arrays. `name` is the caller's parameter name for `scores`."""
    values, labels = as_array(scores, name), as_array(is_target, "is_target")
    if values.shape != labels.shape:
        raise InputError(f"`is_target` must have the shape of `{name}`, {values.shape}, got {labels.shape}")
    target_mask = _parse_labels(labels.ravel())
    if values.dtype.kind not in "biuf":
        raise InputError(f"`{name}` must contain finite numbers, got the dtype {values.dtype}")
    if not np.isfinite(values).all():
        raise InputError(f"`{name}` must contain finite numbers, got NaN or infinity")
    values = values.ravel().astype(float, copy=False)
    check_score_polarity(values, target_mask, f"`{name}`")
    return values, target_mask


def _compute_curve(scores: ArrayLike, is_target: ArrayLike) -> ErrorCurve:
    return ScoreLevels.from_scores(*_validate_trials(scores, is_target)).compute_curve()


def eer(scores: ArrayLike, is_target: ArrayLike) -> float:
    """Compute the equal error rate in percent.

    Args:
        scores: an array of any shape, higher for the same speaker. Tied scores share one threshold.
        is_target: an array of the same shape, with booleans, 1 and 0, or "target" and "nontarget".

    Example:
        spkmi.eer([2.1, 0.3, 0.9, -1.0], [True, True, False, False])  # 50.0
    """
    return float(_compute_curve(scores, is_target).compute_eer())


def min_dcf(scores: ArrayLike, is_target: ArrayLike, costs: CostModel | None = None) -> float:
    """Compute the raw detection cost at the optimal threshold. Divide it by `costs.blind_cost` to normalise it.

    Args:
        scores, is_target: as for `eer`.
        costs: the cost model, by default NIST's before 2010.

    Example:
        spkmi.min_dcf(scores, is_target, spkmi.CostModel(c_miss=1, p_target=0.01))
    """
    return float(_compute_curve(scores, is_target).compute_min_dcf(as_costs(costs)))


def cllr(llrs: ArrayLike, is_target: ArrayLike) -> float:
    """Compute the log-likelihood-ratio cost in bits. A system that always outputs 0 has a cost of 1.

    Args:
        llrs: calibrated log-likelihood ratios, in nats.
        is_target: as for `eer`.

    Example:
        spkmi.cllr([3.0, -2.5], [True, False])  # 0.09
    """
    return verification_metrics.compute_cllr(*_validate_trials(llrs, is_target, "llrs"))


def plot_det(scores: ArrayLike, is_target: ArrayLike, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw the DET curve: the miss rate against the false-alarm rate, in percent, on normal-deviate scales.

    Args:
        scores, is_target: as for `eer`.
        ax: the matplotlib axes, by default pyplot's current axes.
        style: keyword arguments of `Axes.plot`, such as label and color.

    Returns:
        The axes, to which another curve or a legend can be added.

    Example:
        spkmi.plot_det(scores, is_target, label="baseline").legend()
    """
    curve = _compute_curve(scores, is_target)
    if ax is None:
        ax = pyplot.gca()
    add_det_curve(require_type(ax, Axes, "ax"), curve, **style)
    set_det_scales(ax, float(curve.compute_eer()))
    return ax
