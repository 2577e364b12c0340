"""Closed-set identification: the decision for each test utterance, and which decisions are errors."""

from collections.abc import Mapping, Sequence

import numpy as np

from spkmi.arrays import Floats, Ints

NO_DECISION = -1


def find_best_models(scores: Floats) -> Ints:
    """Return the index of the highest of `scores` (..., models) along the last axis.

    The result is NO_DECISION if there are several models and all are tied, as for an utterance without speech.
    """
    is_tied = (np.ptp(scores, axis=-1) == 0) & (scores.shape[-1] > 1)
    return np.where(is_tied, NO_DECISION, scores.argmax(axis=-1))


def map_decisions_to_speakers(model_indices: Mapping[str, int], speakers: Sequence[str]) -> dict[str, str]:
    """Look up each utterance's entry of `model_indices` in `speakers`. Utterances without a decision are omitted."""
    return {utterance: speakers[index] for utterance, index in model_indices.items() if index != NO_DECISION}


def compute_identification_errors(decisions: Mapping[str, str], utt2spk: Mapping[str, str]) -> list[int]:
    """Return, for each utterance of `utt2spk`, 1 if its speaker in `decisions` is wrong or missing, and otherwise 0."""
    return [int(decisions.get(utterance) != speaker) for utterance, speaker in utt2spk.items()]
