"""Phone labels joined with stored features: the class of every frame, or a short token at the centre of each phone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.errors import InputError, format_names, raise_problems
from spkmi.frontend.extractor import FeatureExtractor
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.information.phones import PAUSES, PhoneInventory, PhoneTokens
from spkmi.io import kaldi_scp
from spkmi.phonetic.frame_classes import compute_membership
from spkmi.phonetic.phone_classes import EXCLUDED_INDEX, PhoneClasses, is_noise, is_pause, normalize_phone
from spkmi.pipeline.phone_labels import PhoneLabels, load_phone_labels
from spkmi.runtime.batches import make_batches
from spkmi.runtime.logging import log
from spkmi.storage.data_directory import FRAME_SHIFT, UTT2START
from spkmi.storage.features import FRAMES_PER_SHARD, Features
from spkmi.storage.undefined_values import has_undefined_frames

# The table in which sample_frames stores the class of each frame. Its presence marks features as sampled.
FRAME_CLASSES = "frame_classes"
_TOKEN_SECONDS = 0.03
# Bounds on the labelled duration as a fraction of the utterance's. Labels may omit a final pause, so the lower
# bound applies to the most completely labelled utterance.
_MIN_LABELED_FRACTION, _MAX_LABELED_FRACTION = 0.9, 1.1


def _has_every_frame(features: Features) -> bool:
    """Return whether a row index of `features` determines its time, which a VAD or sample_frames prevents."""
    return features.spec.has_every_frame and not features.data.find_files(f"{FRAME_CLASSES}.scp")


def require_front_end(features: Features) -> FeatureExtractor:
    """Return the front end of `features`. Raise InputError if it is unknown or if frames were dropped."""
    front_end = features.spec.front_end
    if not (front_end and _has_every_frame(features)):
        raise InputError(
            f"{features.data.path}: frame weights need every frame of a known front end, got sampled, filtered or "
            "imported features. Pass the features as make_feats wrote them."
        )
    return front_end


class LabeledUtterance(NamedTuple):
    entry: kaldi_scp.Entry
    speaker: str
    spans: Ints  # (phones, 3): start sample, end sample and class index


@dataclass(frozen=True)
class LabeledShard:
    """The labelled utterances that one job loads."""

    utterances: Sequence[LabeledUtterance]
    transform: FeatureTransform
    class_count: int
    front_end: FeatureExtractor

    def load_utterances(self) -> Iterator[tuple[LabeledUtterance, Floats, Floats]]:
        """Yield each utterance with its frames, shape (frames, dim), and their membership, (frames, classes + 1)."""
        matrices = kaldi_scp.load_arrays(utterance.entry for utterance in self.utterances)
        for utterance, frames in zip(self.utterances, matrices, strict=True):
            membership = compute_membership(utterance.spans, len(frames), self.class_count, self.front_end)
            yield utterance, self.transform.transform_frames(frames), membership


def make_labeled_shards(
    features: Features, transform: FeatureTransform, ctm: Path, classes: PhoneClasses
) -> list[LabeledShard]:
    """Split the utterances of `features` that `ctm` labels into shards, which apply `transform` when they load."""
    front_end, utt2spk = require_front_end(features), features.data.utt2spk
    labels = load_phone_labels(ctm, utt2spk, features.data.path)
    class_indices, sample_rate = labels.require_class_indices(classes), front_end.sample_rate
    utterances, durations = [], {}
    for entry in features.entries:
        if entry.key in labels.alignment:
            sample_count = len(entry.rows) * front_end.shift_samples + front_end.window_samples
            durations[entry.key] = sample_count / sample_rate
            spans = labels.compute_class_spans(entry.key, class_indices, sample_rate, sample_count)
            utterances.append(LabeledUtterance(entry, utt2spk[entry.key], spans))
    labels.validate_durations(durations)
    batches = make_batches(utterances, lambda utterance: len(utterance.entry.rows), FRAMES_PER_SHARD)
    return [LabeledShard(batch, transform, len(classes.names), front_end) for batch in batches]


def _validate_time_scale(labels: PhoneLabels, durations: Mapping[str, float], features: Features) -> None:
    """Reject `labels` that do not fit `durations`, in seconds. The frame shift of `features` may be a wrong default."""
    hint = f"Use the alignment of this audio and every frame, and write the frame shift in seconds to {FRAME_SHIFT}."
    fractions = [phones[-1].end / durations[utterance] for utterance, phones in labels.alignment.items()]
    overruns = labels.describe_overruns(durations, hint)
    is_shift_known = bool(features.spec.front_end or features.data.find_files(FRAME_SHIFT))
    is_too_long = 2 * len(overruns) > len(fractions) or np.median(fractions) > _MAX_LABELED_FRACTION
    if is_too_long or (max(fractions) < _MIN_LABELED_FRACTION and not is_shift_known):
        raise InputError(
            f"{labels.ctm}: expected the phones to last as long as the frames of {features.data.path}, got "
            f"{np.median(fractions):.2g} times as long at {features.frame_shift_seconds:g} s per frame. {hint}"
        )
    raise_problems(overruns, labels.ctm)


def _build_inventory(labels: PhoneLabels, names: list[str], classes: PhoneClasses) -> PhoneInventory:
    """Assign the phone `names` of `labels` to `classes`, and pauses to a class of their own."""
    class_indices, unknown_names = labels.find_class_indices(classes, [name for name in names if not is_pause(name)])
    if unknown_names:
        log.warning(
            "the phones %s have no class and are only measured individually. Assign them one with `classes`.",
            format_names(unknown_names),
        )
    class_by_phone = {name: classes.names[index] for name, index in class_indices.items() if index != EXCLUDED_INDEX}
    return PhoneInventory(names, classes.names, class_by_phone | dict.fromkeys(filter(is_pause, names), PAUSES))


def _read_first_centers(features: Features, entries: Sequence[kaldi_scp.Entry]) -> Floats:
    """Return the time in seconds of the centre of the first frame of each of `entries`."""
    if front_end := features.spec.front_end:
        return np.full(len(entries), front_end.frame_length / 2000)
    start_times = features.data.read_optional_table(UTT2START, "utterance seconds")
    try:
        times = np.array([start_times.get(entry.key, 0) for entry in entries], float)
    except ValueError as error:
        raise InputError(f"{features.data.path / UTT2START} is damaged ({error}). Run import_feats again.") from None
    # Times from 0 are the starts of frames, and others, such as Praat's, are their centres.
    return np.maximum(times, features.frame_shift_seconds / 2)


def read_phone_tokens(
    features: Features, entries: Sequence[kaldi_scp.Entry], ctm: Path, classes: PhoneClasses
) -> tuple[PhoneTokens, PhoneInventory]:
    """Locate the central 30 ms of each phone of `ctm`, as frame indices into the concatenated `entries`."""
    if not _has_every_frame(features):
        raise InputError(
            f"{features.data.path}: phone times need every frame, but frames were sampled, dropped or irregular. "
            "Pass the features as make_feats wrote them, or run normalize_feats --use-vad false."
        )
    shift = features.frame_shift_seconds
    first_centers = _read_first_centers(features, entries)
    durations = {
        entry.key: center + (len(entry.rows) - 0.5) * shift
        for entry, center in zip(entries, first_centers, strict=True)
    }
    labels = load_phone_labels(ctm, durations, features.data.path)
    # A table of only the defined frames, such as a PitchTier, may end long before its audio.
    if not (features.data.find_files(UTT2START) and has_undefined_frames(features)):
        _validate_time_scale(labels, durations, features)

    phones_by_entry = [labels.alignment.get(entry.key, []) for entry in entries]
    starts, ends, symbols = zip(*chain.from_iterable(phones_by_entry), strict=True)
    name_by_symbol = {symbol: normalize_phone(symbol) for symbol in set(symbols)}
    names = sorted(name for name in set(name_by_symbol.values()) if not is_noise(name))
    index_by_symbol = {symbol: -1 if is_noise(name) else names.index(name) for symbol, name in name_by_symbol.items()}
    phone_indices = np.array([index_by_symbol[symbol] for symbol in symbols])

    token_frames = max(1, round(_TOKEN_SECONDS / shift))
    frame_counts, phone_counts = np.array([len(entry.rows) for entry in entries]), list(map(len, phones_by_entry))
    center_frames = (np.add(starts, ends) / 2 - first_centers.repeat(phone_counts)) / shift
    first_frames = np.floor(center_frames - token_frames / 2 + 1 - 1e-6).astype(int)
    is_inside = (first_frames >= 0) & (first_frames + token_frames <= frame_counts.repeat(phone_counts))
    is_usable = is_inside & np.greater(ends, starts) & (phone_indices >= 0)
    if all(is_pause(names[index]) for index in np.unique(phone_indices[is_usable])):
        raise InputError(
            f"{ctm}: expected a spoken phone within the frames of {features.data.path}, got none. Check its times."
        )
    token_starts = ((np.cumsum(frame_counts) - frame_counts).repeat(phone_counts) + first_frames)[is_usable]
    order = np.argsort(token_starts, kind="stable")
    tokens = PhoneTokens(token_starts[order], phone_indices[is_usable][order], token_frames)
    return tokens, _build_inventory(labels, names, classes)
