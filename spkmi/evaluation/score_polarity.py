"""Detection of inverted scores, such as distances, which are lower for targets than for impostors."""

import logging

import numpy as np

from spkmi.arrays import Bools, Floats
from spkmi.errors import InputError
from spkmi.evaluation.detection import ScoreLevels

# The number of standard errors by which the EER of inverted scores exceeds 50%.
_MIN_Z_SCORE = 3.5
# The bounds, in percent, of the lowest EER that is an error.
_REJECTED_EER_BOUNDS = 70, 95


def check_score_polarity(scores: Floats, is_target: Bools, source: object, model_count: int | None = None) -> None:
    """Raise InputError if `scores` are clearly inverted for the labels `is_target`, and warn if they probably are.

    `source` is the file or the parameter that the message names. The trials of one model are correlated, so with a
    small `model_count` a chance-level system can have an EER far from 50%.
    """
    target_count, impostor_count = np.count_nonzero(is_target), np.count_nonzero(~is_target)
    if not (target_count and impostor_count):
        return
    eer = ScoreLevels.from_scores(scores, is_target).compute_curve().compute_eer()
    # The standard errors of a chance-level EER, if the trials or only the models are independent.
    trial_error, model_error = 25 * np.sqrt([1 / target_count + 1 / impostor_count, 1 / (model_count or target_count)])
    if eer < 50 + _MIN_Z_SCORE * trial_error or eer < min(50 + 2 * model_error, _REJECTED_EER_BOUNDS[0]):
        return
    message = (
        f"{source}: expected higher scores for targets than for impostors, got lower ones, with an EER of {eer:.1f}%. "
        "If they are distances, negate them; otherwise check whether the labels are reversed."
    )
    if eer >= np.clip(50 + _MIN_Z_SCORE * model_error, *_REJECTED_EER_BOUNDS):
        raise InputError(message)
    logging.getLogger("spkmi").warning(message)
