"""Audio as one channel of float32 samples on the 16-bit integer scale. A file is read completely or rejected."""

import io
import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import soundfile
from numpy.typing import ArrayLike, NDArray

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.io.audio_decoder import UNKNOWN_SAMPLE_COUNT, Blocks, decode_stream
from spkmi.io.audio_formats import read_at
from spkmi.io.audio_integrity import check_length
from spkmi.io.spool import Rows, collect_samples, filter_blocks, iter_row_blocks
lazy from spkmi.kernels.resampling import resample_signal

FULL_SCALE = 32768
MAX_SAMPLE_RATE = 768_000
_MAX_AMPLITUDE = 100  # times full scale; float and lossy files may exceed full scale, but not by this much
# libsndfile and the length checks take about as long as the front end. A larger file may need a `Spool`.
_MAX_CANONICAL_WAV_BYTES, _MAX_CANONICAL_HEADER_BYTES = 10_000_000, 128
# One channel of 16-bit PCM, as most programs write it. FFmpeg adds a LIST chunk with its name.
_CANONICAL_WAV_HEADER = re.compile(
    rb"RIFF(....)WAVEfmt \x10\0\0\0\x01\0\x01\0(...\0)....\x02\0\x10\0(?:LIST\x1a\0\0\0.{26})?data(....)", re.DOTALL
)
_ARCHIVE_OFFSET = re.compile(r"(.+):([0-9]{1,18})")
# Below this peak (-30 dBFS), rounding speech to 16 bits leaves an SNR of less than about 50 dB.
_MIN_UNSCALED_PEAK = FULL_SCALE / 32
_BLOCK_SECONDS = 30


class MultipleChannelsError(InputError):
    """The audio has several channels, and none was selected."""

    def __init__(self, name: object, channel_count: int) -> None:
        super().__init__(name, channel_count)
        self.channel_count = channel_count

    def __str__(self) -> str:
        return f"{self.args[0]} has {self.channel_count} channels. Select one with `channel`, counting from 0."


def _scale_to_16_bit(samples: NDArray[Any], name: object) -> Floats:
    """Convert `samples`, 16-bit integers or floats within ±1, to float32 on the 16-bit integer scale."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = samples.astype(np.float32)
        scaled *= FULL_SCALE if samples.dtype.kind == "f" else 1
    if not (peak := np.abs(scaled).max(initial=0) / FULL_SCALE) <= _MAX_AMPLITUDE:  # true for NaN too
        raise InputError(
            f"{name} has samples that are not numbers (NaN) or far outside ±1, with a peak of {peak:g}. "
            "Write it as 16-bit PCM."
        )
    return scaled


def is_16_bit(samples: Rows) -> bool:
    """Return whether 16-bit PCM represents each of `samples` exactly."""
    return all(np.array_equal(block, block.astype(np.int16)) for block in iter_row_blocks(samples))


def _validate_rate(rate: object) -> int:
    value = rate.item() if isinstance(rate, np.ndarray | np.generic) and rate.size == 1 else rate
    if type(value) is not bool and isinstance(value, int | float) and 1 <= value <= MAX_SAMPLE_RATE and not value % 1:
        return int(value)
    raise InputError(f"`rate` must be an integer between 1 and {MAX_SAMPLE_RATE} Hz, got {rate!r}")


@dataclass(frozen=True, eq=False)
class AudioSource:
    """One channel, in memory or in a temporary file. Its samples are on the 16-bit scale, but may be any floats."""

    samples: Rows
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def resample_to(self, rate: int) -> Self:
        """Return the audio at `rate` Hz, which must not exceed the present rate."""
        if self.rate == rate:
            return self
        if self.rate < rate:
            raise InputError(
                f"expected a sample rate of at least {rate} Hz, got {self.rate} Hz. "
                "Use other audio, or a front end with a lower `sample_rate` and `high_freq`."
            )
        resample = partial(resample_signal, source_rate=self.rate, target_rate=rate)
        return self._filter_samples(resample, rate)

    def quantize_samples(self) -> Self:
        """Return the audio rounded and clipped to 16-bit integer values."""
        return self._filter_samples(lambda block: np.rint(block).clip(-FULL_SCALE, FULL_SCALE - 1), self.rate)

    def _filter_samples(self, filter_block: Callable[[Floats], Floats], output_rate: int) -> Self:
        if isinstance(self.samples, np.ndarray):
            return type(self)(filter_block(self.samples), output_rate)
        blocks = filter_blocks(self.samples, self.rate, filter_block, output_rate, _BLOCK_SECONDS)
        return type(self)(collect_samples(blocks), output_rate)

    def load_samples(self) -> Audio:
        """Return the audio with its samples in memory."""
        return Audio(self.samples[:], self.rate)


@dataclass(frozen=True, eq=False)
class Audio(AudioSource):
    """One channel in memory."""

    samples: Floats

    @classmethod
    def from_array(cls, samples: ArrayLike, rate: int, name: str = "samples") -> Audio:
        """Validate and convert a user's `samples`, which may have a channel axis of size 1, and their `rate` in Hz.

        `name` is the caller's parameter name for `samples`.
        """
        requirement = f"`{name}` must be one channel of floats within ±1 or of 16-bit integers"
        try:
            array = np.asarray(samples)
        except (TypeError, ValueError, RuntimeError) as error:  # ragged lists, and tensors that NumPy cannot view
            raise InputError(f"{requirement}, got an object that is not an array ({error})") from None
        is_float, is_int16 = array.dtype.kind == "f", (array.dtype.kind, array.itemsize) == ("i", 2)
        if not (array.ndim and array.size and (is_float or is_int16)):
            raise InputError(f"{requirement}, got shape {array.shape} and type {array.dtype}")
        if (channel_count := array.size // max(array.shape)) > 1:
            raise InputError(
                f"`{name}` must be one channel, got {channel_count} channels in shape {array.shape}. "
                "Select one, or average over the channel axis."
            )
        return cls(_scale_to_16_bit(array.ravel(), "the audio"), _validate_rate(rate))

    def to_pcm16(self) -> NDArray[np.int16]:
        """Return 16-bit samples. Audio that would clip or lose its resolution is first scaled to full scale."""
        peak = float(max(self.samples.max(initial=0), -self.samples.min(initial=0)))
        if _MIN_UNSCALED_PEAK <= peak < FULL_SCALE or is_16_bit(self.samples):
            return self.quantize_samples().samples.astype(np.int16)
        return np.rint(self.samples / peak * (FULL_SCALE - 1)).astype(np.int16)

    def as_wav(self) -> bytes:
        """Return a WAV file with the samples of `to_pcm16`."""
        wav = io.BytesIO()
        soundfile.write(wav, self.to_pcm16(), self.rate, "PCM_16", format="WAV")
        return wav.getvalue()


def split_offset(path: Path) -> tuple[Path, int | None]:
    """Split Kaldi's `wav.ark:OFFSET` into the archive and the offset, unless a file is named exactly `path`."""
    match = ":" in str(path) and _ARCHIVE_OFFSET.fullmatch(path.name)
    return (path.parent / match[1], int(match[2])) if match and not os.path.lexists(path) else (path, None)


def _read_archived_wav(archive: BinaryIO, offset: int, name: object) -> bytes:
    """Read the WAV file at the byte `offset` of a Kaldi `archive`."""
    available_size = archive.seek(0, io.SEEK_END) - offset
    archive.seek(offset)
    header = archive.read(8)
    if not header.startswith((b"RIFF", b"RIFX")):
        raise InputError(f"{name} is not the start of a WAV record. Regenerate wav.scp together with its archive.")
    size = 8 + int.from_bytes(header[4:], "little" if header.startswith(b"RIFF") else "big")
    check_length(name, size, available_size, "bytes")
    return header + archive.read(size - 8)


class CanonicalWavHeader(NamedTuple):
    rate: int
    sample_count: int
    data_offset: int


def parse_canonical_wav_header(head: bytes, file_size: int) -> CanonicalWavHeader | None:
    """Parse `head` if it begins a 16-bit mono WAV file whose size fields agree exactly with `file_size`."""
    if not (header := _CANONICAL_WAV_HEADER.match(head)):
        return None
    riff_size, rate, data_size = struct.unpack("<III", b"".join(header.groups()))
    is_exact = 8 + riff_size == header.end() + data_size == file_size and not data_size % 2
    return CanonicalWavHeader(rate, data_size // 2, header.end()) if is_exact and rate and data_size else None


@dataclass(frozen=True)
class _ChannelReader:
    """A reader of one channel of one file."""

    name: object  # of the file, for messages
    channel: int | None
    mono_matches_any_channel: bool = False

    def read_stream(self, stream: BinaryIO) -> AudioSource:
        """Decode the seekable, unbuffered `stream`."""
        file_size, _ = stream.seek(0, io.SEEK_END), stream.seek(0)
        if not file_size:
            raise InputError(f"{self.name} is empty. Restore the file, or remove its utterances.")
        wav = parse_canonical_wav_header(stream.read(_MAX_CANONICAL_HEADER_BYTES), file_size)
        if wav and file_size <= _MAX_CANONICAL_WAV_BYTES and wav.rate <= MAX_SAMPLE_RATE and not self.channel:
            data = read_at(stream, wav.data_offset, 2 * wav.sample_count)
            check_length(self.name, 2 * wav.sample_count, len(data), "bytes")
            return AudioSource(np.frombuffer(data, "<i2").astype(np.float32), wav.rate)
        return decode_stream(stream, self.name, self._collect_channel)

    def _get_channel_index(self, channel_count: int) -> int:
        if self.channel is None and channel_count > 1:
            raise MultipleChannelsError(self.name, channel_count)
        if self.channel is None or (self.mono_matches_any_channel and channel_count == 1):
            return 0
        if self.channel >= channel_count:
            raise InputError(f"{self.name} has no channel {self.channel}: expected an index below {channel_count}.")
        return self.channel

    def _collect_channel(self, blocks: Blocks) -> AudioSource:
        """Return the selected channel of `blocks`, which must have one sample rate."""
        rates: set[int] = set()

        def select_channel() -> Iterator[NDArray[Any]]:
            for block, rate in blocks:
                samples = block[:, self._get_channel_index(block.shape[1])]
                if len(samples):
                    rates.add(rate)
                    yield samples if samples.dtype == np.int16 else _scale_to_16_bit(samples, self.name)

        samples = collect_samples(select_channel())
        if not rates:
            raise InputError(f"{self.name} has no samples. Restore the file, or remove its utterances.")
        if len(rates) > 1:
            raise InputError(f"{self.name}: expected one sample rate, got {sorted(rates)}. Convert it to WAV or FLAC.")
        if (rate := rates.pop()) > MAX_SAMPLE_RATE:
            raise InputError(
                f"{self.name} declares {rate} Hz, above the limit of {MAX_SAMPLE_RATE}. Repair its header."
            )
        return AudioSource(samples, rate)


def read_spooled_audio(path: Path, channel: int | None, *, mono_matches_any_channel: bool = False) -> AudioSource:
    """Read the zero-based `channel` of `path`, which is a regular file, a named pipe or an archive with an offset.

    A long recording goes to a temporary file. `mono_matches_any_channel` is sph2pipe's treatment of mono files.
    """
    reader = _ChannelReader(path, channel, mono_matches_any_channel)
    file_path, offset = split_offset(path)
    try:
        with io.FileIO(file_path) as stream:
            if offset is not None:
                return reader.read_stream(io.BytesIO(_read_archived_wav(stream, offset, path)))
            return reader.read_stream(stream if stream.seekable() else io.BytesIO(stream.read()))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Correct the path.") from None


def read_audio(path: Path, channel: int | None = None) -> Audio:
    """Read the zero-based `channel` of `path` into memory."""
    return read_spooled_audio(path, channel).load_samples()


def read_all_channels(read_channel: Callable[[int | None], Audio]) -> list[Audio]:
    """Read every channel of a recording with `read_channel`, which takes a channel index or None."""
    try:
        return [read_channel(None)]
    except MultipleChannelsError as error:
        return [read_channel(channel) for channel in range(error.channel_count)]


def decode_audio(data: bytes, name: str, channel: int | None = None) -> AudioSource:
    """Decode `channel` of the file content `data`. Errors call the file `name`."""
    return _ChannelReader(name, channel).read_stream(io.BytesIO(data))


def read_duration(path: Path) -> float:
    """Return the duration of `path` in seconds. Only a FLAC file that declares its length is not decoded."""
    with suppress(OSError, soundfile.LibsndfileError, TypeError), path.open("rb") as stream:
        if stream.read(4) == b"fLaC" and (info := soundfile.info(path)).frames != UNKNOWN_SAMPLE_COUNT:
            return float(info.duration)
    return read_spooled_audio(path, 0).seconds
