"""NIST SPHERE headers, and shorten compression, which neither libsndfile nor the PyAV decoder handles."""

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
lazy from desphere import DesphereError, g711, shorten
lazy from sphfile.sphfile import parse_sph_header

from spkmi.errors import InputError
from spkmi.io.audio_integrity import check_length

_CODINGS = ("pcm", "ulaw", "mu-law", "alaw")
_SHORTEN_BLOCK_SAMPLES = 256


@dataclass(frozen=True)
class SphereHeader:
    data_offset: int
    rate: int
    channel_count: int
    sample_count: int  # per channel; 0 in an unfinished header
    is_shorten: bool


def read_sphere_header(stream: BinaryIO, name: object) -> SphereHeader:
    """Parse the header at the start of `stream`. Errors call the file `name`."""
    try:
        stream.seek(0)
        data_offset = int(stream.read(16).removeprefix(b"NIST_1A"))
        stream.seek(0)
        fields = parse_sph_header(stream)
        rate, channel_count = int(fields["sample_rate"]), int(fields["channel_count"])
        sample_count = int(fields.get("sample_count", 0))  # sox omits it when it writes to a pipe
        coding = fields["sample_coding"]
        stream.seek(data_offset)
        is_shorten = stream.read(4) == b"ajkg"
        if min(channel_count, sample_count, rate - 1) < 0:
            raise ValueError
    except KeyError, ValueError, OSError, OverflowError:
        raise InputError(
            f"{name}: expected a SPHERE header with a sample_rate and a channel_count in the first 1024 bytes. "
            "Convert the file to WAV."
        ) from None
    if not is_shorten and coding not in _CODINGS:
        raise InputError(
            f"{name}: sample_coding must be shorten or one of {', '.join(_CODINGS)}, got {coding}. "
            "Convert the file to WAV."
        )
    return SphereHeader(data_offset, rate, channel_count, sample_count, is_shorten)


def decode_shorten(data: bytes, header: SphereHeader, name: object) -> NDArray[np.int16]:
    """Decode all of `data` to shape (samples, channels). desphere's entry point would stop at `sample_count`."""
    try:
        if b"NIST_1A" in data:  # desphere does not report where it stops
            raise ValueError("a second header, as in files joined by cat")
        values, coding, channel_count = shorten.decode(data)
        if channel_count != header.channel_count:
            raise ValueError(f"expected {header.channel_count} channels, got {channel_count}")
        if coding == "ulaw":
            interleaved = np.frombuffer(g711.expand(bytes(values), g711.ULAW_TABLE), "<i2")
        else:
            interleaved = np.clip(values, -32768, 32767).astype(np.int16)
        samples = interleaved.reshape(-1, channel_count)
    except (DesphereError, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{name} has damaged shorten data ({error}). Copy the file again.") from None
    check_length(name, header.sample_count, len(samples), "samples")
    is_padded = 0 < len(samples) - header.sample_count < _SHORTEN_BLOCK_SAMPLES
    return samples[: header.sample_count] if is_padded else samples
