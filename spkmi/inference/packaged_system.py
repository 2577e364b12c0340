"""A packaged system: the calibrated fusion of subsystems, from audio to log-likelihood ratios (LLRs)."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spkmi.backend.calibration import Calibration
from spkmi.dsp.bandwidth import BAND_SAMPLE_RATES, MIN_WIDEBAND_HZ, WIDE, check_wideband
from spkmi.dsp.stationary_noise import NoiseEstimate
from spkmi.errors import InputError, raise_problems
from spkmi.frontend.extractor import FeatureExtractor
from spkmi.inference.speaker_model import EnrolledSpeaker
from spkmi.inference.subsystem import RecordingFeatures, SpeakerBank, Subsystem
from spkmi.io.audio import Audio, AudioSource
from spkmi.io.spool import Spool
from spkmi.pipeline.feature_extraction import Waveform
from spkmi.runtime.logging import log
from spkmi.storage.versioned_json import read_versioned_json

SYSTEM_FILE = "system.json"
# Format 2 has quantised matrices.
SYSTEM_FORMAT = 2


def format_subsystem_name(index: int) -> str:
    """Return the name of the directory of the subsystem at the zero-based `index`."""
    return f"part{index + 1}"


class Match(NamedTuple):
    """A speaker in the result of `System.recognize`, with the log-likelihood ratio in nats."""

    speaker: str
    llr: float


class EnrollmentRecording(NamedTuple):
    """The speech frames of a recording for each subsystem, or the reason that it is unusable."""

    frames: Sequence[Spool] = ()
    error: str = ""


def select_usable_recordings(recordings: Sequence[EnrollmentRecording]) -> list[EnrollmentRecording]:
    """Skip the unusable `recordings` with a warning, or raise InputError if they are half or more.

    A minority is tolerated because a few of many short clips are always too short or too noisy.
    """
    errors = [recording.error for recording in recordings if recording.error]
    if 2 * len(errors) >= len(recordings):
        raise_problems(errors, "audio")
    for error in errors:
        log.warning("skipped %s", error)
    return [recording for recording in recordings if not recording.error]


@dataclass(frozen=True, eq=False)
class PackagedSystem:
    """The output of package_system. Lists of features and of banks have an item for each subsystem."""

    subsystems: Sequence[Subsystem]
    calibration: Calibration

    @classmethod
    def load(cls, directory: Path) -> PackagedSystem:
        if not (directory / SYSTEM_FILE).is_file():
            raise InputError(f"{directory} has no {SYSTEM_FILE}. Name the exp/system directory of a finished recipe.")

        def parse_system(content: dict[str, Any]) -> PackagedSystem:
            calibration = Calibration.from_json(content["calibration"])
            subsystems = [
                Subsystem.load(directory / format_subsystem_name(index), entry, content["format"])
                for index, entry in zip(range(len(calibration.weights)), content["parts"], strict=True)
            ]
            return cls(subsystems, calibration)

        return read_versioned_json(directory / SYSTEM_FILE, parse_system, SYSTEM_FORMAT)

    @cached_property
    def identity(self) -> str:
        """A hash of everything on which a speaker model depends."""
        return hashlib.sha256(b"".join(subsystem.fingerprint for subsystem in self.subsystems)).hexdigest()

    @property
    def is_closed_set(self) -> bool:
        return all(subsystem.is_closed_set for subsystem in self.subsystems)

    @property
    def widest_extractor(self) -> FeatureExtractor:
        """The first extractor with the highest sample rate."""
        return max((subsystem.extractor for subsystem in self.subsystems), key=lambda extractor: extractor.sample_rate)

    def check_open_set(self) -> None:
        """Raise InputError if the system cannot verify."""
        if self.is_closed_set:
            raise InputError(
                "this system is a closed-set identifier: it ranks enrolled speakers, but would accept unknown ones. "
                "Use recognize, or verify with the exp/system of a verification recipe (egs/librispeech or egs/sre05)."
            )

    def _extract_speech(self, waveform: Waveform) -> list[RecordingFeatures]:
        return [subsystem.extract_speech(waveform) for subsystem in self.subsystems]

    def _check_conditions(self, waveform: Waveform) -> NoiseEstimate | None:
        """Raise InputError if `waveform` has too much noise or too narrow a band. Return any noise to compensate."""
        if self.is_closed_set:
            return None  # neither affects the ranking of the speakers
        extractor = self.widest_extractor
        sample_rate = extractor.sample_rate
        is_wideband = sample_rate >= BAND_SAMPLE_RATES[WIDE] and extractor.high_freq > MIN_WIDEBAND_HZ
        noise = NoiseEstimate.from_samples(
            waveform.get_analysis_samples(extractor, sample_rate), sample_rate, is_wideband
        )
        noise.check_min_snr()
        if is_wideband:
            check_wideband(waveform.get_analysis_samples(extractor, BAND_SAMPLE_RATES[WIDE]))
        return noise if noise.impostor_weight else None

    def extract_enrollment(self, name: str, audio: AudioSource) -> EnrollmentRecording:
        """Extract the speech frames of `audio`. An InputError becomes the result's `error`, prefixed by `name`."""
        try:
            waveform = Waveform(audio)
            frames = [features.frames for features in self._extract_speech(waveform)]
            self._check_conditions(waveform)
        except InputError as error:
            return EnrollmentRecording(error=f"{name}: {error}")
        return EnrollmentRecording(frames)

    def extract_test(self, audio: AudioSource) -> list[RecordingFeatures]:
        """Extract the speech frames of `audio` and, if it is noisy, those of synthetic impostors in its noise."""
        waveform = Waveform(audio)
        test_features = self._extract_speech(waveform)
        if not (noise := self._check_conditions(waveform)):
            return test_features
        try:
            impostors = [
                Waveform(Audio(samples, noise.sample_rate), denoise=False) for samples in noise.synthesize_impostors()
            ]
            impostor_features = list(map(self._extract_speech, impostors))
        except InputError:
            raise InputError(
                "the audio has too little speech above its stationary noise. Use a longer or less noisy recording."
            ) from None
        return [
            features._replace(
                impostor_frames=[impostor.frames for impostor in subsystem_impostors],
                noise_weight=noise.impostor_weight,
            )
            for features, *subsystem_impostors in zip(test_features, *impostor_features, strict=True)
        ]

    def enroll_speaker(self, recordings: Sequence[EnrollmentRecording]) -> EnrolledSpeaker:
        """Enrol one speaker from `recordings`, none of which has an `error`."""
        if not recordings:
            raise InputError("`recordings` must hold at least one recording, got none")
        models = [
            subsystem.enroll_speaker(recording.frames[index] for recording in recordings)
            for index, subsystem in enumerate(self.subsystems)
        ]
        return EnrolledSpeaker(models, self.identity)

    def create_banks(self, speakers: Mapping[str, EnrolledSpeaker]) -> list[SpeakerBank]:
        """Prepare `speakers`, by name, for scoring. Raise InputError if another system enrolled one of them."""
        shapes = [subsystem.directory.silent_model.shape for subsystem in self.subsystems]
        for name, speaker in speakers.items():
            if speaker.system_identity != self.identity or [model.shape for model in speaker.models] != shapes:
                raise InputError(f"{name} was enrolled with another system. Enrol that speaker again.")
        return [
            subsystem.create_bank([speaker.models[index] for speaker in speakers.values()])
            for index, subsystem in enumerate(self.subsystems)
        ]

    def rank_speakers(
        self, names: Iterable[str], banks: Sequence[SpeakerBank], test_features: Sequence[RecordingFeatures]
    ) -> list[Match]:
        """Score `test_features` against the speakers `names` of `banks`. Return them by descending LLR."""
        results = map(Subsystem.compute_scores, self.subsystems, banks, test_features, strict=True)
        scores = np.array([subsystem_scores for subsystem_scores, _ in results])
        matches = map(Match, names, self.calibration.compute_llrs(scores).tolist(), strict=True)
        return sorted(matches, key=lambda match: -match.llr)
