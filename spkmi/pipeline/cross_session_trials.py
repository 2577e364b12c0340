"""Trials of a small GMM-UBM system between the sessions of background speakers, for choices that see no evaluation."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.evaluation.speaker_folds import TrialSpeakers
from spkmi.gmm.adaptation import MapOptions, adapt_means
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.scoring import ModelBank, ScoringOptions
from spkmi.gmm.ubm import UbmOptions
from spkmi.pipeline.ubm_training import fit_ubm_to_arrays

_FRAMES_PER_GAUSSIAN, _MAX_GAUSSIANS = 1000, 64


class SpeakerSample(NamedTuple):
    """The utterances of one speaker, in two halves that share no session."""

    first_half: list[Floats]
    second_half: list[Floats]

    @classmethod
    def from_sessions(cls, sessions: Sequence[Sequence[Floats]]) -> SpeakerSample:
        """Assign `sessions`, each a list of utterances, to the halves alternately."""
        return cls(list(chain(*sessions[::2])), list(chain(*sessions[1::2])))

    def select_columns(self, columns: Sequence[int]) -> SpeakerSample:
        return SpeakerSample(*([frames.take(columns, axis=1) for frames in half] for half in self))


def _fit_small_ubm(utterances: Sequence[Floats]) -> DiagGmm:
    size = min(max(sum(map(len, utterances)) // _FRAMES_PER_GAUSSIAN, 1), _MAX_GAUSSIANS)
    return fit_ubm_to_arrays(utterances, UbmOptions(num_gauss=size))


def _score_direction(enrollments: Sequence[list[Floats]], tests: Sequence[list[Floats]], ubm: DiagGmm | None) -> Floats:
    """Score each utterance of `tests` against each speaker of `enrollments`."""
    ubm = ubm or _fit_small_ubm(list(chain(*enrollments)))
    models = (adapt_means(ubm, utterances, MapOptions.relevance) for utterances in enrollments)
    bank = ModelBank.from_means(ubm, models, len(enrollments))
    return np.concatenate([bank.score_all_models(utterances, ScoringOptions.top) for utterances in tests])


def score_cross_session_trials(
    speakers: Sequence[SpeakerSample], ubm: DiagGmm | None = None
) -> tuple[Floats, TrialSpeakers]:
    """Test each half of `speakers` against models of the other half. Return each trial's score and speakers.

    Without `ubm`, the half that the models come from also trains one.
    """
    first_halves, second_halves = zip(*speakers, strict=True)
    directions = (first_halves, second_halves), (second_halves, first_halves)
    scores = np.concatenate([_score_direction(*direction, ubm) for direction in directions])
    indices = np.arange(len(speakers))
    test_speakers = np.concatenate([indices.repeat(list(map(len, tests))) for _, tests in directions])
    trials = TrialSpeakers(list(map(str, indices)), np.tile(indices, len(scores)), test_speakers.repeat(len(indices)))
    return scores.ravel(), trials
