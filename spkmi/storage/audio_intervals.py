"""Time intervals of recordings. Two utterances share speech if any of their intervals overlap, whatever their ids."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from spkmi.arrays import Bools, Floats
from spkmi.errors import InputError
from spkmi.io.pipes import is_pipe, list_referenced_files
from spkmi.io.spool import Rows, iter_row_blocks, slice_rows
from spkmi.runtime.checksums import get_stat_signature
from spkmi.storage.data_directory import DataDir
lazy from spkmi.kernels.compilation import as_kernel_input
lazy from spkmi.kernels.envelope import round_samples

# Adjacent segments may overlap by this much, because their times are rounded and Kaldi's row ranges are inclusive.
_OVERLAP_TOLERANCE_SECONDS = 0.05
_SAMPLES_PER_BLOCK = 1 << 16
_SEARCH_BLOCK_SAMPLES = 1 << 10  # a search nearly always ends in its first block
_MIN_DISTINCT_VALUES = 4


class AudioInterval(NamedTuple):
    recording_hash: str  # of the recording's samples or, if those are unknown, of its location
    start: float  # in seconds
    end: float

    @classmethod
    def from_location(cls, location: str, start: float, end: float) -> AudioInterval:
        """Return an interval of the recording that the string `location` identifies."""
        return cls(xxhash.xxh3_64_hexdigest(location.encode(errors="replace")), start, end)

    def crop_to_fractions(self, start_fraction: float, end_fraction: float) -> AudioInterval:
        """Return the part from `start_fraction` to `end_fraction` of the duration, or all of an unbounded interval."""
        duration = self.end - self.start
        if duration == inf:
            return self
        return AudioInterval(
            self.recording_hash, self.start + start_fraction * duration, self.start + end_fraction * duration
        )


AudioIntervals = tuple[AudioInterval, ...]


def _find_first(samples: Rows, predicate: Callable[[Floats], Bools], *, reverse: bool = False) -> int | None:
    """Return the index of the first of `samples` that satisfies `predicate`, or with `reverse` that of the last."""
    for start in range(0, len(samples), _SEARCH_BLOCK_SAMPLES)[:: -1 if reverse else 1]:
        matches = predicate(samples[start : start + _SEARCH_BLOCK_SAMPLES]).tobytes()
        if (index := matches.rfind(True) if reverse else matches.find(True)) >= 0:
            return start + index
    return None


def _hash_samples(samples: Rows) -> str:
    """Hash `samples`, on the 16-bit scale, as the integers that a 16-bit file would contain.

    Float audio whose peak is below one step is hashed unrounded, because rounding would make all such signals equal.
    """
    is_below_one_step = _find_first(samples, lambda block: np.abs(block) >= 1) is None
    digest = xxhash.xxh3_64()
    for block in map(as_kernel_input, iter_row_blocks(samples)):
        round_samples(block, integers := np.empty(len(block), np.int32))
        digest.update((block if is_below_one_step else integers).data)
    return digest.hexdigest()


def compute_sample_intervals(samples: Rows, sample_rate: int) -> AudioIntervals:
    """Return the interval that covers `samples`, identified by a hash of their values.

    Leading and trailing zeros are not hashed. A constant signal contains no speech, so it has no interval.
    """
    first, last = (_find_first(samples, lambda block: block != 0, reverse=reverse) for reverse in (False, True))
    if first is None or last is None:
        return ()
    trimmed = slice_rows(samples, first, last + 1)
    if _find_first(trimmed, lambda block: block != trimmed[:1]) is None:
        return ()
    return (AudioInterval(_hash_samples(trimmed), -first / sample_rate, (len(samples) - first) / sample_rate),)


def compute_feature_intervals(matrix: Floats) -> AudioIntervals:
    """Return an interval that is identified by a hash of the feature `matrix` of one utterance.

    A matrix with few distinct values has none, because different speech may give such a matrix by chance.
    """
    if len(np.unique(matrix.ravel()[:_SAMPLES_PER_BLOCK])) < _MIN_DISTINCT_VALUES:
        return ()
    return (AudioInterval(xxhash.xxh3_64_hexdigest(matrix.astype(np.float32).tobytes()), 0, 1),)


def _identify_source(source: str) -> str | None:
    """Return a string that identifies the wav.scp value `source`, and is equal for all paths to one file.

    Return None for a placeholder that names no file, as in a data directory that has only features.
    """
    if not is_pipe(source):
        return get_stat_signature(Path(source)) if Path(source).is_file() else None
    stat_signatures = [str(get_stat_signature(path)) for path in list_referenced_files(source)]
    return " ".join([*source.split(), *stat_signatures]) if stat_signatures else None


def read_source_intervals(data: DataDir) -> dict[str, AudioIntervals]:
    """Return each utterance's interval according to wav.scp and segments of `data`, without reading any audio."""
    try:
        recordings = data.read_recordings()
    except InputError:
        return {}  # The steps that need the audio report this error.
    return {
        segment.utterance: (
            AudioInterval.from_location(f"{location} {segment.channel or 0}", segment.start, segment.end or inf),
        )
        for recording in recordings
        if (location := _identify_source(recording.source))
        for segment in recording.segments
    }


def find_overlaps[TestKey: Hashable, TrainingKey: Hashable](
    tests: Mapping[TestKey, AudioIntervals], training: Mapping[TrainingKey, AudioIntervals]
) -> Iterator[tuple[TestKey, TrainingKey]]:
    """Yield a key of `tests` and a key of `training` for each pair of their intervals that overlap."""
    training_by_recording: dict[str, list[tuple[TrainingKey, AudioInterval]]] = {}
    for training_key, intervals in training.items():
        for interval in intervals:
            training_by_recording.setdefault(interval.recording_hash, []).append((training_key, interval))
    for test_key, intervals in tests.items():
        for interval in intervals:
            for training_key, training_interval in training_by_recording.get(interval.recording_hash, ()):
                if (
                    interval.start + _OVERLAP_TOLERANCE_SECONDS < training_interval.end
                    and training_interval.start + _OVERLAP_TOLERANCE_SECONDS < interval.end
                ):
                    yield test_key, training_key
