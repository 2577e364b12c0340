"""Checks that no test utterance was used for training. Utterances match by audio or features, not by id alone."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from spkmi.errors import InputError, format_names
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.io import kaldi_scp
from spkmi.io.trials import Trials
from spkmi.runtime.jobs import Jobs
from spkmi.storage.audio_intervals import AudioIntervals, find_overlaps, read_source_intervals
from spkmi.storage.data_directory import DataDir
from spkmi.storage.features import Features
from spkmi.storage.fingerprints import UtteranceFingerprint
from spkmi.validation.fingerprint_matching import compute_fingerprints, match_fingerprints

# Pairs of a test utterance and a training utterance that share speech.
type Leaks = list[tuple[str, str]]
# For a model and a test utterance, the enrolment utterance of that model with which the test shares speech.
type EnrollmentLeaks = dict[tuple[str, str], str]


@dataclass(frozen=True)
class LeakageChecker:
    """Test utterances, to be compared with the fingerprints of training utterances."""

    features: Features
    entries: list[kaldi_scp.Entry]
    transform: FeatureTransform
    jobs: Jobs

    @classmethod
    def from_features(
        cls, features: Features, transform: FeatureTransform, jobs: Jobs, utterances: Iterable[str] | None = None
    ) -> LeakageChecker:
        """Check `utterances` of `features`, by default all, after the model's `transform`."""
        selected = set(features.data.utt2spk if utterances is None else utterances)
        return cls(features, [entry for entry in features.entries if entry.key in selected], transform, jobs)

    @property
    def frame_counts(self) -> set[int]:
        return {len(entry.rows) for entry in self.entries}

    def _find_matches(self, training: Sequence[UtteranceFingerprint]) -> list[tuple[str, UtteranceFingerprint]]:
        if not training:
            return []
        frame_counts = {fingerprint.metadata.frame_count for fingerprint in training}
        tests = compute_fingerprints(self.features, self.transform, self.jobs, frame_counts, self.entries)
        return match_fingerprints(tests, training)

    def find_leaks(self, training: Sequence[UtteranceFingerprint]) -> Leaks:
        """Return the test utterances that match a fingerprint of `training`."""
        return [(test, fingerprint.utterance) for test, fingerprint in self._find_matches(training)]

    def find_enrollment_leaks(self, enrollment: Sequence[UtteranceFingerprint]) -> EnrollmentLeaks:
        """Return the test utterances that match a fingerprint of `enrollment`, whose speakers are the models."""
        matches = self._find_matches(enrollment)
        return {(fingerprint.speaker, test): fingerprint.utterance for test, fingerprint in matches}


def find_enrollment_leaks_in_tables(enroll: DataDir, test: DataDir, *, use_feats: bool = True) -> EnrollmentLeaks:
    """Return the leaks from `enroll` to `test` that their tables show, without reading audio or frames.

    With `use_feats`, the features' metadata is used if both have it. Equal ids match only if an interval is unknown.
    """

    def read_intervals(data: DataDir) -> dict[str, AudioIntervals]:
        if use_feats and enroll.find_files("feats.scp") and test.find_files("feats.scp"):
            with suppress(InputError):  # The steps that need the features report this error.
                return {
                    utterance: metadata.intervals for utterance, metadata in Features(data).utterance_metadata.items()
                }
        return read_source_intervals(data)

    enroll_intervals, test_intervals = read_intervals(enroll), read_intervals(test)
    common_ids = enroll.utt2spk.keys() & test.utt2spk.keys()
    ambiguous_ids = common_ids - (enroll_intervals.keys() & test_intervals.keys())
    leaks = [*find_overlaps(test_intervals, enroll_intervals), *((utterance, utterance) for utterance in ambiguous_ids)]
    return {(enroll.utt2spk[enroll_id], test_id): enroll_id for test_id, enroll_id in leaks}


def select_trial_leaks(trials: Iterable[tuple[str, str]], enrollment_leaks: EnrollmentLeaks) -> Leaks:
    """Return the `enrollment_leaks` that occur in `trials`, which are pairs of a model and a test utterance."""
    if not enrollment_leaks:
        return []
    return [(test, enrollment_leaks[model, test]) for model, test in trials if (model, test) in enrollment_leaks]


def format_leaks(leaks: Leaks) -> str:
    """List the test utterances of `leaks`, each with its first training utterance if that has another id."""
    first_matches = sorted(dict(reversed(leaks)).items())
    return format_names([test if test == training else f"{test} (as {training})" for test, training in first_matches])


def reject_leaks(leaks: Leaks, training_path: Path, hint: str) -> None:
    """Raise InputError with the remedy `hint` if there are `leaks` into the model or data at `training_path`."""
    if leaks:
        raise InputError(
            f"{training_path} was made from the test utterances {format_leaks(leaks)}, "
            f"so their results would be optimistic. {hint}"
        )


def reject_leaked_trials(trials: Trials, enrollment_leaks: EnrollmentLeaks) -> None:
    """Raise InputError if one of `trials` tests a model on its enrolment speech, according to `enrollment_leaks`."""
    if leaks := select_trial_leaks(zip(trials.models, trials.tests, strict=True), enrollment_leaks):
        raise InputError(
            f"{trials.path} tests {format_leaks(leaks)} against models enrolled on the same speech. "
            "Remove those trials."
        )


def find_same_session_targets(
    trials: Iterable[tuple[str, str, bool]], enroll: DataDir, test: DataDir
) -> list[tuple[str, str]] | None:
    """Return the model and test of the target `trials` within a session, or None unless both sides have sessions."""
    enroll_sessions, test_sessions = enroll.read_sessions(), test.read_sessions()
    if not (enroll_sessions and test_sessions):
        return None
    model_sessions = {(enroll.utt2spk[utterance], session) for utterance, session in enroll_sessions.items()}
    return [
        (model, utterance)
        for model, utterance, is_target in trials
        if is_target and (model, test_sessions.get(utterance)) in model_sessions
    ]
