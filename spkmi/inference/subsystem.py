"""One subsystem of a packaged system: its files, and its normalised scores of a recording.

It calls the feature extraction, backend and score normalisation of the recipe steps. It adds only the compensation for
stationary noise, and reads the NAP matrix and the cohort in quantised form.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.backend.interface import AnyBackend, BackendSettings
from spkmi.backend.score_normalization import CohortStatistics, ScoreNorm
from spkmi.errors import InputError
from spkmi.frontend.extractor import FeatureExtractor
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.frontend.normalization import NORMALIZATION_METHODS
from spkmi.frontend.vad import MIN_SPEECH_FRAMES
from spkmi.io.spool import Spool
from spkmi.pipeline.feature_extraction import FRAMES_PER_BLOCK, Waveform, extract_features, transform_blocks
from spkmi.storage.models import NAP_MATRIX, BackendDirectory, read_vectors
from spkmi.storage.quantized_matrices import QuantizedMatrix

COHORT_FILE = "cohort.npz"
NAP_FILE = "nap.npz"
# Format 1 has Kaldi matrices instead.
_FORMAT_1_FILES = {COHORT_FILE: "cohort.mat", NAP_FILE: NAP_MATRIX}


def require_extractor(spec: FeatureSpec, models_directory: Path) -> FeatureExtractor:
    """Return the extractor of `spec`. Raise InputError unless `spec` determines how to extract from new audio."""
    extractor = spec.front_end
    if not (
        extractor
        and spec.vad
        and spec.normalized in NORMALIZATION_METHODS
        and set(spec.names) <= set(extractor.column_names)
    ):
        raise InputError(
            f"the features of {models_directory} cannot be reproduced on new audio. "
            "Create them with make_feats, compute_vad and normalize_feats."
        )
    return extractor


def _read_matrix(directory: BackendDirectory, name: str, format_version: int) -> QuantizedMatrix:
    if format_version > 1:
        return QuantizedMatrix.load(directory.path / name, directory.vector_size)
    vectors = read_vectors(directory.path / _FORMAT_1_FILES[name], directory.vector_size)
    return QuantizedMatrix(vectors, np.ones(len(vectors), np.float32))


class RecordingFeatures(NamedTuple):
    """The speech frames of a recording and, if it is noisy, those of synthetic impostors in the same noise."""

    frames: Spool
    frame_times: Floats  # centres, in seconds
    impostor_frames: Sequence[Spool] = ()
    noise_weight: float = 0.0


class SpeakerBank(NamedTuple):
    """Speaker models, prepared for scoring by one subsystem."""

    models: Any  # the backend's bank
    size: int
    cohort_statistics: CohortStatistics | None


class CohortNormalizer(NamedTuple):
    norm: ScoreNorm
    cohort: QuantizedMatrix  # unit vectors

    def compute_statistics(self, vectors: Floats) -> CohortStatistics:
        """Score `vectors`, of models or of tests, against the cohort, and summarise each one's scores."""
        scores = self.cohort.compute_products(vectors)
        return self.norm.compute_statistics(np.arange(len(scores)).repeat(scores.shape[1]), scores.ravel(), len(scores))


def _compensate_noise(scores: Floats, features: RecordingFeatures, backend: AnyBackend) -> Floats:
    """Correct the test's row of `scores` by the further rows, which are those of any synthetic impostors."""
    if not features.impostor_frames:
        return scores[0]
    # A positive score of the synthetic impostors can only be due to the noise.
    return scores[0] - features.noise_weight * backend.noise_weight * np.maximum(scores[1:].mean(axis=0), 0)


@dataclass(frozen=True, eq=False)
class Subsystem:
    directory: BackendDirectory
    extractor: FeatureExtractor
    normalizer: CohortNormalizer | None

    @classmethod
    def load(cls, path: Path, content: dict[str, Any], format_version: int) -> Subsystem:
        """Load the directory `path`. `content` is its entry in system.json, which has `format_version`."""
        directory = BackendDirectory.open(path, BackendSettings.from_json(content))
        extractor, normalizer = require_extractor(directory.transform.spec, path), None
        if content["has_sessions"]:
            directory = directory.apply_nap(_read_matrix(directory, NAP_FILE, format_version).to_matrix())
        if content["norm"]:
            cohort = _read_matrix(directory, COHORT_FILE, format_version)
            normalizer = CohortNormalizer(ScoreNorm(**content["norm"]), cohort)
        return cls(directory, extractor, normalizer)

    @property
    def fingerprint(self) -> bytes:
        """Everything on which a speaker model depends. Stored speakers hold a hash of it, so its form is fixed."""
        settings = [self.directory.transform.to_json(), self.directory.settings.relevance]
        return self.directory.backend.fingerprint + json.dumps(settings, sort_keys=True).encode()

    @property
    def is_closed_set(self) -> bool:
        """Without feature normalisation and a cohort, scores only rank the speakers."""
        return self.directory.transform.spec.normalized == "none" and not self.normalizer

    @property
    def description(self) -> str:
        dim, method = self.directory.transform.output_spec.dim, self.directory.settings.method
        return f"{dim} features of {self.extractor.description}, {method}"

    def extract_speech(self, waveform: Waveform) -> RecordingFeatures:
        """Extract the backend's input from `waveform`. Raise InputError if it has too little speech."""
        transform, extractor = self.directory.transform, self.extractor
        ((_, frames, speech_mask),) = extract_features([waveform], transform.spec)
        if speech_mask is None or not len(frames):
            raise InputError("the audio has no speech, or none above its noise. Use another recording.")
        if len(frames) < MIN_SPEECH_FRAMES:
            raise InputError(
                f"the audio must have at least {MIN_SPEECH_FRAMES} frames of speech, got {len(frames)}. "
                "Use a longer recording."
            )
        center_samples = np.flatnonzero(speech_mask) * extractor.shift_samples + extractor.window_samples / 2
        return RecordingFeatures(transform_blocks(frames, transform), center_samples / extractor.sample_rate)

    def enroll_speaker(self, recordings: Iterable[Spool]) -> Floats:
        """Compute one model from the frames of all `recordings`."""
        return self.directory.backend.compute_model(
            block for frames in recordings for block in frames.iter_blocks(FRAMES_PER_BLOCK)
        )

    def create_bank(self, models: Sequence[Floats]) -> SpeakerBank:
        bank = self.directory.backend.create_bank(models, len(models))
        return SpeakerBank(bank, len(models), self.normalizer.compute_statistics(bank) if self.normalizer else None)

    def compute_scores(self, bank: SpeakerBank, features: RecordingFeatures) -> tuple[Floats, Floats]:
        """Return each model's normalised score, and its gain: the derivative with respect to the raw score."""
        backend = self.directory.backend
        utterances = [frames.iter_blocks(FRAMES_PER_BLOCK) for frames in (features.frames, *features.impostor_frames)]
        if not (self.normalizer and bank.cohort_statistics):
            raw_scores = backend.score_utterances(bank.models, utterances, [np.arange(bank.size)] * len(utterances))
            return _compensate_noise(np.array(raw_scores), features, backend), np.ones(bank.size)
        # The test's vector is computed once, for the models and for the cohort.
        vectors = backend.create_bank(map(backend.compute_model, utterances), len(utterances))
        scores = _compensate_noise(vectors @ bank.models.T, features, backend)
        statistics = bank.cohort_statistics, self.normalizer.compute_statistics(vectors[:1])
        normalized = self.normalizer.norm.normalize_scores(scores, *statistics)
        return normalized, self.normalizer.norm.normalize_scores(scores + 1, *statistics) - normalized

    def compute_contributions(self, bank: SpeakerBank, features: RecordingFeatures, boundaries: Ints) -> Floats:
        """Split the score of the one model of `bank` among the segments between the frame indices `boundaries`.

        The offsets of the cohort and of the noise compensation are spread evenly over the frames.
        """
        (score,), (gain,) = self.compute_scores(bank, features)
        segments = np.split(features.frames[:], boundaries)
        contributions = gain * self.directory.backend.compute_contributions(bank.models, segments)
        frame_counts = np.array([len(segment) for segment in segments])
        return contributions + (score - contributions.sum()) * frame_counts / len(features.frames)
