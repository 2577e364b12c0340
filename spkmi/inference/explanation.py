"""The decomposition of one trial's log-likelihood ratio (LLR) into contributions of time spans and subsystems."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from spkmi.inference.packaged_system import PackagedSystem
from spkmi.inference.speaker_model import EnrolledSpeaker
from spkmi.io.audio import AudioSource
from spkmi.phonetic.phone_classes import Phone, normalize_phone

SPEECH, PAUSE, UNLABELED = "speech", "pause", "unlabelled"
_SPAN_SECONDS = 0.1
_MAX_SPAN_COUNT = 2000


class Span(NamedTuple):
    """A time interval. The field names are keys of explanation.json."""

    start: float  # seconds
    end: float
    label: str
    subsystems: list[float]  # the contribution of each, in nats

    @property
    def llr(self) -> float:
        return sum(self.subsystems)


class Explanation(NamedTuple):
    """The LLRs of `spans`, which cover the recording, and the calibration's `offset` sum to `llr`."""

    llr: float
    offset: float
    spans: list[Span]
    subsystem_names: list[str]
    has_phones: bool

    def sum_by_subsystem(self) -> list[tuple[str, float]]:
        sums = np.sum([span.subsystems for span in self.spans], axis=0).tolist()
        return list(zip(self.subsystem_names, sums, strict=True))

    def group_by_label(self) -> dict[str, list[Span]]:
        """Group the spans by label, in descending order of the labels' total LLR."""
        groups: dict[str, list[Span]] = {}
        for span in self.spans:
            groups.setdefault(span.label, []).append(span)
        return dict(sorted(groups.items(), key=lambda item: -sum(span.llr for span in item[1])))

    def to_json(self) -> dict[str, Any]:
        return {
            "llr": self.llr,
            "offset": self.offset,
            "subsystems": [{"name": name, "llr": llr} for name, llr in self.sum_by_subsystem()],
            "labels": {label: sum(span.llr for span in spans) for label, spans in self.group_by_label().items()},
            "spans": [span._asdict() | {"llr": span.llr} for span in self.spans],
        }


def _compute_uniform_starts(duration: float) -> list[float]:
    """Return the start times of equal spans that cover `duration` seconds."""
    step = _SPAN_SECONDS * np.ceil(duration / _SPAN_SECONDS / _MAX_SPAN_COUNT)
    return [round(step * index, 6) for index in range(max(round(duration / step), 1))]


def _compute_phone_starts(phones: Sequence[Phone], duration: float) -> dict[float, str]:
    """Map the start time of each of `phones`, and of each gap between them up to `duration` seconds, to its label."""
    labels = {0.0: UNLABELED}
    for phone in phones:
        if phone.end > phone.start:
            labels[round(phone.start, 6)] = normalize_phone(phone.name)
    for phone, next_phone in pairwise([*phones, Phone(duration, duration, "")]):
        if round(phone.end, 6) < round(next_phone.start, 6):
            labels[round(phone.end, 6)] = UNLABELED
    return {start: labels[start] for start in sorted(labels) if start < duration}


def explain_trial(
    system: PackagedSystem, name: str, speaker: EnrolledSpeaker, audio: AudioSource, phones: Sequence[Phone] = ()
) -> Explanation:
    """Decompose the LLR of `audio` against `speaker`, who is called `name`, by `phones` or else by equal spans."""
    system.check_open_set()
    banks, test_features = system.create_banks({name: speaker}), system.extract_test(audio)
    duration = len(audio.samples) / audio.rate
    labels = _compute_phone_starts(phones, duration) if phones else {}
    starts = list(labels) or _compute_uniform_starts(duration)
    contributions, frame_counts = [], np.zeros(len(starts), int)
    for subsystem, weight, bank, features in zip(
        system.subsystems, system.calibration.weights, banks, test_features, strict=True
    ):
        boundaries = np.searchsorted(features.frame_times, starts[1:])
        contributions.append(weight * subsystem.compute_contributions(bank, features, boundaries))
        frame_counts += np.diff(boundaries, prepend=0, append=len(features.frame_times))
    spans = [
        Span(start, end, labels.get(start, SPEECH if frame_count else PAUSE), span_contributions.tolist())
        for (start, end), frame_count, span_contributions in zip(
            pairwise([*starts, duration]), frame_counts, np.transpose(contributions), strict=True
        )
    ]
    (match,) = system.rank_speakers([name], banks, test_features)
    subsystem_names = [subsystem.description for subsystem in system.subsystems]
    return Explanation(match.llr, system.calibration.offset, spans, subsystem_names, bool(phones))
