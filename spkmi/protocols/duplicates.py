"""Detection of files with the same recording. Few are decoded, because most differ in length or fingerprint."""

import hashlib
import io
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
import soundfile
lazy from scipy.signal import correlate

from spkmi.errors import InputError
from spkmi.io.audio import FULL_SCALE, Audio, parse_canonical_wav_header, read_all_channels, read_audio
from spkmi.io.audio_decoder import UNKNOWN_SAMPLE_COUNT
from spkmi.io.audio_formats import read_at, skip_leading_tags, strip_trailing_tags

LOSSLESS_SUFFIXES = frozenset({".wav", ".flac", ".sph"})
_LOSSLESS_SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"caff", b".snd", b"fLaC", b"NIST")
_HEADER_BYTES = 78  # enough for a canonical WAV header
_FLAC_MD5 = slice(26, 42)  # in the STREAMINFO block (RFC 9639); zeros if unknown
_FINGERPRINT_LENGTH = 64
_MAX_TRAILING_TAG_BYTES = 1 << 12
_MAX_CODEC_DELAY_SECONDS = 0.3
_MIN_CORRELATION = 0.8  # two takes of one sentence correlate far less


@dataclass(frozen=True)
class _FileProbe:
    """The properties of a file that are available without decoding it."""

    path: Path
    is_lossless: bool
    length: int  # in samples if the file is lossless, otherwise in bytes
    fingerprint: bytes | None = None  # from the middle: 16-bit samples if the file is lossless, otherwise its bytes
    flac_md5: bytes | None = None


def _probe_file(path: Path) -> _FileProbe | None:
    """Probe `path`. Return None if it is unreadable, which the step that needs its samples will report."""
    with suppress(OSError, InputError), path.open("rb") as stream:
        head, file_size = stream.read(_HEADER_BYTES), stream.seek(0, io.SEEK_END)
        if wav := parse_canonical_wav_header(head, file_size):
            stream.seek(wav.data_offset + wav.sample_count // 2 * 2)
            return _FileProbe(path, True, wav.sample_count, stream.read(2 * _FINGERPRINT_LENGTH))

        start = skip_leading_tags(stream)
        if (signature := read_at(stream, start, 4)) in _LOSSLESS_SIGNATURES:
            with suppress(soundfile.LibsndfileError, TypeError):
                if 0 < (sample_count := soundfile.info(path).frames) < UNKNOWN_SAMPLE_COUNT:
                    has_md5 = head.startswith(b"fLaC") and any(head[_FLAC_MD5])
                    return _FileProbe(path, True, sample_count, flac_md5=head[_FLAC_MD5] if has_md5 else None)
            if signature != b"NIST":  # decoding shorten would be too slow
                return _FileProbe(path, True, len(read_audio(path, 0).samples))
        tail_offset = stream.seek(max(file_size - _MAX_TRAILING_TAG_BYTES, start))
        untagged_size = tail_offset + len(strip_trailing_tags(stream.read())) - start
        stream.seek(start + untagged_size // 2)
        return _FileProbe(path, False, untagged_size, stream.read(_FINGERPRINT_LENGTH))
    return None


def _read_channels(path: Path, channel: int | None) -> list[Audio]:
    """Read `channel` of `path`, or every channel if it is None. Return an empty list if the file is unreadable."""
    with suppress(InputError):
        return read_all_channels(partial(read_audio, path)) if channel is None else [read_audio(path, channel)]
    return []


def _read_fingerprint(probe: _FileProbe) -> bytes | None:
    """Return the fingerprint of `probe`, decoding it from the first channel if necessary."""
    if probe.fingerprint is not None:
        return probe.fingerprint
    middle = probe.length // 2
    try:
        samples = soundfile.read(probe.path, _FINGERPRINT_LENGTH, middle, dtype="float32", always_2d=True)[0]
        audio = Audio.from_array(samples[:, 0], 1)
    except soundfile.LibsndfileError, TypeError, ValueError, InputError:
        if not (channels := _read_channels(probe.path, 0)):
            return None
        audio = Audio(channels[0].samples[middle : middle + _FINGERPRINT_LENGTH], 1)
    return audio.quantize_samples().samples.astype("<i2").tobytes()


def _compute_checksum(path: Path, channel: int | None) -> Hashable:
    """Hash the samples of `path`. Return None if it is unreadable or silent, because silences are not duplicates."""
    channels = _read_channels(path, channel)
    if not any(np.ptp(audio.samples) for audio in channels):
        return None
    return tuple(hashlib.sha256(audio.as_wav()).digest() for audio in channels)


def group_by_key[Item, Key](items: Iterable[Item], get_key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Group `items` by `get_key`, preserving their order."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(get_key(item), []).append(item)
    return groups


def find_collisions[Item](items: Iterable[Item], get_key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Return the groups of two or more `items` with the same key, other than None."""
    return [group for key, group in group_by_key(items, get_key).items() if key is not None and len(group) > 1]


def find_identical_recordings(paths: Iterable[Path], channel: int | None) -> list[list[Path]]:
    """Return the groups of `paths` with the same samples in `channel`: copies and lossless conversions."""
    groups: list[list[Path]] = []
    for same_length in find_collisions(filter(None, map(_probe_file, paths)), attrgetter("is_lossless", "length")):
        all_have_md5 = all(probe.flac_md5 for probe in same_length)
        for candidates in find_collisions(same_length, attrgetter("flac_md5") if all_have_md5 else _read_fingerprint):
            for duplicates in find_collisions(candidates, lambda probe: _compute_checksum(probe.path, channel)):
                groups.append([probe.path for probe in duplicates])
    return groups


def is_conversion(first_path: Path, second_path: Path, channel: int | None) -> bool:
    """Return whether `channel` of the two files is one waveform, up to a lossy codec and resampling."""
    pair = [audio for path in (first_path, second_path) for audio in _read_channels(path, channel)[:1]]
    if len(pair) < 2:
        return False
    rate = min(audio.rate for audio in pair)
    first, second = (audio.resample_to(rate).samples for audio in pair)
    if abs(len(first) - len(second)) > _MAX_CODEC_DELAY_SECONDS * rate:
        return False
    first, second = ((samples - samples.mean()) / FULL_SCALE for samples in (first, second))
    peak = correlate(first, second, method="fft").max()
    return bool(peak > _MIN_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second))
