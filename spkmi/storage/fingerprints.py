"""The tables that identify the speech of each utterance, for leakage detection.

- ARCHIVE.notes has the `UtteranceMetadata` of each record of a feature archive. Its key is the record's offset, so it
  stays valid through Kaldi's renaming, subsets and row ranges.
- MODEL.speech has the `UtteranceFingerprint` of each utterance that a model was trained on.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.dsp.envelope_fingerprint import CHANGES_PER_ANCHOR, EnvelopeFingerprint
from spkmi.io.text_tables import read_rows, write_rows
from spkmi.storage.audio_intervals import AudioInterval, AudioIntervals

FEATURE_SAMPLE_SHAPE = 32, 3  # frames × columns
_EMPTY_FIELD = "-"


class UtteranceMetadata(NamedTuple):
    """The audio from which one record of a feature archive was computed."""

    frame_count: int = 0  # set by write_features
    intervals: AudioIntervals = ()
    envelope: EnvelopeFingerprint | None = None

    def select_rows(self, rows: range) -> UtteranceMetadata:
        """Return the metadata of `rows` of the record. After a VAD, a row's index gives its time only approximately."""
        if len(rows) >= self.frame_count:
            return self
        fractions = rows.start / self.frame_count, rows.stop / self.frame_count
        return UtteranceMetadata(
            len(rows), tuple(interval.crop_to_fractions(*fractions) for interval in self.intervals)
        )


class UtteranceFingerprint(NamedTuple):
    """All data by which a copy of one utterance is detected."""

    utterance: str
    speaker: str
    metadata: UtteranceMetadata
    feature_sample: Floats | None  # of FEATURE_SAMPLE_SHAPE; it detects another program's copy of the features


def _format_envelope(envelope: EnvelopeFingerprint) -> str:
    encoded = (b64encode(data).decode() for data in (envelope.changes.tobytes(), envelope.contour))
    return ":".join([",".join(map(str, envelope.anchors)), *encoded])


def _parse_envelope(field: str) -> EnvelopeFingerprint:
    """Invert `_format_envelope`. Earlier versions stored the gap between two anchors, and their changes by band."""
    anchor_field, *encoded = field.split(":")
    anchors = tuple(map(int, anchor_field.split(",")))
    if len(anchors) == 1:
        (changes,) = map(b64decode, encoded)
        low_band, high_band = np.frombuffer(changes, np.int8).reshape(2, 2, CHANGES_PER_ANCHOR // 2)
        return EnvelopeFingerprint((0, *anchors), np.hstack([low_band, high_band]))
    changes, contour = map(b64decode, encoded)
    return EnvelopeFingerprint(
        anchors, np.frombuffer(changes, np.int8).reshape(len(anchors), CHANGES_PER_ANCHOR), contour
    )


def _format_metadata(metadata: UtteranceMetadata) -> list[str]:
    """Return the three table fields of `metadata`: frame count, intervals and envelope fingerprint."""
    frame_count, intervals, envelope = metadata
    interval_field = ",".join(f"{recording_hash}:{start:.3f}:{end:.3f}" for recording_hash, start, end in intervals)
    envelope_field = _format_envelope(envelope) if envelope else _EMPTY_FIELD
    return [str(frame_count), interval_field or _EMPTY_FIELD, envelope_field]


def _parse_metadata(fields: list[str]) -> UtteranceMetadata:
    """Invert `_format_metadata`. Raise ValueError if `fields` are invalid."""
    frame_count, interval_field, envelope_field = fields
    triples = [] if interval_field == _EMPTY_FIELD else [text.split(":") for text in interval_field.split(",")]
    intervals = tuple(AudioInterval(recording_hash, float(start), float(end)) for recording_hash, start, end in triples)
    envelope = None if envelope_field == _EMPTY_FIELD else _parse_envelope(envelope_field)
    return UtteranceMetadata(int(frame_count), intervals, envelope)


def _read_optional_table[T](path: Path, parse_fields: Callable[[list[str]], T]) -> Iterator[T]:
    """Yield the result of `parse_fields` for each line of `path`, if that file exists."""
    for row in read_rows(path) if path.is_file() else ():
        try:
            yield parse_fields(row.fields)
        except ValueError:
            raise row.make_error("is damaged. Rerun the step that wrote this file.") from None


def get_utterance_metadata_path(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.notes")


def write_utterance_metadata(path: Path, metadata_by_offset: Mapping[int, UtteranceMetadata]) -> None:
    write_rows(path, ([offset, *_format_metadata(metadata)] for offset, metadata in metadata_by_offset.items()))


def read_utterance_metadata(archive: Path) -> dict[int, UtteranceMetadata]:
    """Return the metadata of each record of `archive` by its offset, or an empty dict if none is stored."""
    path = get_utterance_metadata_path(archive)
    return dict(_read_optional_table(path, lambda fields: (int(fields[0]), _parse_metadata(fields[1:]))))


def _format_fingerprint(fingerprint: UtteranceFingerprint) -> list[str]:
    utterance, speaker, metadata, sample = fingerprint
    sample_field = _EMPTY_FIELD if sample is None else b64encode(sample.astype("<f4").tobytes()).decode()
    return [utterance, speaker, *_format_metadata(metadata), sample_field]


def _parse_fingerprint(fields: list[str]) -> UtteranceFingerprint:
    utterance, speaker, *metadata_fields, sample_field = fields
    sample = None
    if sample_field != _EMPTY_FIELD:
        sample = np.frombuffer(b64decode(sample_field), "<f4").reshape(FEATURE_SAMPLE_SHAPE)
    return UtteranceFingerprint(utterance, speaker, _parse_metadata(metadata_fields), sample)


def write_fingerprints(path: Path, fingerprints: Iterable[UtteranceFingerprint]) -> None:
    write_rows(path, map(_format_fingerprint, fingerprints))


def read_fingerprints(path: Path) -> list[UtteranceFingerprint]:
    """Read the fingerprints in `path`. Return an empty list if the model has no such file."""
    return list(_read_optional_table(path, _parse_fingerprint))
