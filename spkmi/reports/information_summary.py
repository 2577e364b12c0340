"""The summary of a measurement: where speaker information is highest, or whether the data show that it is absent."""

from collections.abc import Sequence
from math import ceil

from spkmi.information.cross_validation import MIN_SPEAKER_COUNT
from spkmi.information.estimation import (
    ALL_COLUMNS,
    ALL_SPEECH,
    MAX_ABSENT_BITS,
    MIN_SAMPLE_COUNT,
    InformationEstimate,
    parse_band_centers,
)
from spkmi.information.phones import PAUSES, PhoneEstimate
from spkmi.storage.information_tables import InformationMeasurement, sort_estimates

_MAX_NAMED_COUNT = 3
# Among many uninformative features, a few intervals exclude 0 by chance. Their bits stay below this.
_NEGLIGIBLE_BITS = 0.02
# Chance gives at most this many bits, divided by the number of speakers.
_CHANCE_BITS = 3
_MIN_PEAK_DISTANCE_HZ = 1000
_COMPENSATION = "compensation for a fixed microphone, which subtracts each session's mean"


def _select_significant(estimates: Sequence[InformationEstimate], speaker_count: int) -> list[InformationEstimate]:
    """Return the `estimates` that exceed their shuffled control, best first.

    With a small `speaker_count` an interval may include 0 although the estimate is far above the chance level.
    """
    return [
        estimate
        for estimate in sort_estimates(estimates)
        if estimate.bits - max(estimate.shuffled, 0)
        > (_NEGLIGIBLE_BITS if estimate.low > 0 else _NEGLIGIBLE_BITS + _CHANCE_BITS / speaker_count)
    ]


def _format_phrase(noun: str, items: Sequence[str]) -> str:
    """Return a phrase such as "the phones M and N" for `noun` and `items`, or "" if there are no items."""
    if not items:
        return ""
    enumeration = " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
    return f"the {noun}{'s' * (len(items) > 1)} {enumeration}"


def _describe_best(
    noun: str, estimates: Sequence[InformationEstimate], speaker_count: int, max_count: int = _MAX_NAMED_COUNT
) -> str:
    """Name the best `max_count` significant `estimates` with their bits."""
    best = _select_significant(estimates, speaker_count)[:max_count]
    return _format_phrase(noun, [f"{row.name} ({row.bits:.2f}{' bits' * (row is best[0])})" for row in best])


def _describe_peaks(measurement: InformationMeasurement) -> str:
    """Name the frequencies of the best well-separated bands of `measurement`."""
    estimates = measurement.bands.get(ALL_SPEECH, [])
    centers, peaks = parse_band_centers([estimate.name for estimate in estimates]), list[float]()
    for estimate in _select_significant(estimates, measurement.speaker_count):
        if all(abs(centers[estimate.name] - peak) > _MIN_PEAK_DISTANCE_HZ for peak in peaks):
            peaks.append(centers[estimate.name])
    return _format_phrase("band", [f"near {peak:.0f} Hz" for peak in sorted(peaks[:_MAX_NAMED_COUNT])])


def _describe_features(measurement: InformationMeasurement) -> list[str]:
    """Name the best bands of `measurement` or else its best group and features. A phrase may be empty."""
    if peaks := _describe_peaks(measurement):
        return [peaks]
    groups = [estimate for estimate in measurement.groups if estimate.name != ALL_COLUMNS]
    return [
        _describe_best("group", groups if len(groups) > 1 else [], measurement.speaker_count, max_count=1),
        _describe_best("feature", measurement.features, measurement.speaker_count),
    ]


def _describe_common_best(noun: str, rows: Sequence[PhoneEstimate], speaker_count: int, max_count: int) -> str | None:
    """Name those of `rows` that are among the best `max_count` significant ones both as given and compensated.

    Return "" if the two rankings have no such row in common, and None if neither has a significant row.
    """
    given = _select_significant([row.equal for row in rows], speaker_count)[:max_count]
    compensated = _select_significant([row.compensated for row in rows if row.compensated], speaker_count)[:max_count]
    if not given and not compensated:
        return None
    compensated_bits = {row.name: row.bits for row in compensated}
    common = [row for row in given if row.name in compensated_bits]
    return _format_phrase(
        noun, [f"{row.name} ({row.bits:.2f} bits, {compensated_bits[row.name]:.2f} compensated)" for row in common]
    )


def _describe_phones(measurement: InformationMeasurement) -> tuple[list[str], list[str]]:
    """Return phrases that name the best class and phones of `measurement`, and sentences that qualify them."""
    if not (tables := measurement.phone_tables):
        return [], []
    classes = [row for row in tables.classes if row.equal.name != PAUSES]
    results = {
        noun: _describe_common_best(noun, rows, measurement.speaker_count, max_count)
        for noun, rows, max_count in (("class", classes, 1), ("phone", tables.phones, _MAX_NAMED_COUNT))
    }
    phrases = list(filter(None, results.values()))
    if not (undecided := " or ".join(noun for noun, phrase in results.items() if phrase == "")):
        return phrases, [f"That holds with and without {_COMPENSATION}."] if phrases else []
    if not tables.has_compensation:
        return [], [f"Run measure_information again to rank the phones, because this result has no {_COMPENSATION}."]
    return phrases, [f"No {undecided} leads both with and without {_COMPENSATION}."]


def _describe_overall_result(
    measurement: InformationMeasurement, others: Sequence[InformationMeasurement], subject: str
) -> str:
    """Name the best features of `measurement` and bands of `others` after `subject`, or return "" if none exist."""
    if phrases := list(filter(None, [*_describe_features(measurement), *map(_describe_peaks, others)])):
        sentence = f"{subject} is highest in {'; in '.join(phrases)}."
    elif groups := _select_significant(measurement.groups, measurement.speaker_count):
        sentence = f"The features together have {groups[0].bits:.2f} bits of speaker information."
    else:
        return ""
    return sentence + " That includes any microphone that a speaker always uses." * measurement.has_sessions


def _shows_absence(measurement: InformationMeasurement) -> bool:
    """Return whether every feature and group of `measurement` is measured, with a small upper bound."""
    return all(row.high <= MAX_ABSENT_BITS for row in (*measurement.groups, *measurement.features))


def _describe_absence(measurement: InformationMeasurement) -> str:
    max_bits = max(row.high for row in (*measurement.groups, *measurement.features))
    summary = (
        "Speaker information is absent or small in these features: no interval of a feature or group ends above "
        f"{max_bits:.2f} bits. Other features or a stronger model may still identify the speakers."
    )
    phones = measurement.phone_tables.phones if measurement.phone_tables else []
    if inconclusive_count := sum(row.equal.is_inconclusive for row in phones):
        summary += f" The data are insufficient for {inconclusive_count} of the phones."
    return summary


def _describe_insufficiency(measurement: InformationMeasurement) -> str:
    """Give the largest upper bound of `measurement`, and the number of speakers that would make it small."""
    estimates, speaker_count = [*measurement.groups, *measurement.features], measurement.speaker_count
    widest = max((row for row in estimates if row.is_measured), key=lambda row: row.high, default=None)
    # Where there is no information, the upper end is inversely proportional to the number of speakers.
    required_count = max(speaker_count * (widest.high if widest else 0) / MAX_ABSENT_BITS, 2 * speaker_count)
    required_count = 10 * ceil(max(required_count, MIN_SAMPLE_COUNT) / 10)
    evidence = "some rows have too little data"
    if widest and widest.high > MAX_ABSENT_BITS:
        evidence = f"the interval of {widest.name} reaches {widest.high:.2f} bits"
    return (
        f"The data are insufficient to show or to exclude speaker information: with {speaker_count} speakers, "
        f"{evidence}. About {required_count} speakers with two or more sessions each would suffice."
    )


def summarize_information(*measurements: InformationMeasurement) -> str:
    """Summarise `measurements` of one corpus. All but the first contribute only their bands."""
    first, *others = measurements
    if first.speaker_count < MIN_SPEAKER_COUNT:
        return (
            f"There is too little data to measure speaker information: {first.speaker_count} speakers are "
            f"insufficient. It needs at least {MIN_SPEAKER_COUNT} speakers with two sessions each, and "
            f"{MIN_SAMPLE_COUNT} samples in total."
        )
    phone_phrases, phone_sentences = _describe_phones(first)
    overall = _describe_overall_result(first, others, "Over all speech, it" if phone_phrases else "Speaker information")
    if phone_phrases:
        sentences = [f"Speaker information is highest in {' and in '.join(phone_phrases)}.", *phone_sentences, overall]
    elif overall or not _shows_absence(first):
        sentences = [overall or _describe_insufficiency(first), *phone_sentences]
    else:
        sentences = phone_sentences or [_describe_absence(first)]
    summary = " ".join(filter(None, sentences))
    if not first.has_sessions:
        summary += " These bits include the channel, because too few speakers are known to have two sessions."
    return summary
