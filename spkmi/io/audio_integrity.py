"""The length check: a file must have all that it declares, and little after the last byte that was decoded."""

import io
import re
import zlib
from typing import BinaryIO

from spkmi.errors import InputError
from spkmi.io.audio_formats import read_at, split_at_tags

# The size of the samples, or of the whole file, in libsndfile's log: "data : 96000 (should be 59503)".
_LOGGED_SIZE = re.compile(r"^ *(?:RIF[FX]|FORM|Riff size|data|SSND|Data Size) *: (\d+)(?: \(should be (\d+)\))?$", re.M)
# FFmpeg ignores the length that W64, ASF and WAV declare if the file is shorter, so their size field is read here.
_FILE_SIZE_FIELD = re.compile(rb"(?s)RIFF(.{4})|riff.{12}(.{8})|\x30\x26\xb2\x75.*?\xa1\xdc\xab\x8c.{36}(.{8})")
_MAX_HEADER_BYTES = 1 << 20
# Limits on trailing metadata after compression. An editor's waveform overview grows with the file.
_MAX_METADATA_BYTES, _MAX_METADATA_FRACTION = 4096, 0.01


def check_length(name: object, declared: float, actual: float, unit: str, tolerance: float = 0) -> None:
    """Raise InputError if the `actual` length of the file `name` is less than the `declared` one, both in `unit`."""
    if actual < declared - tolerance:
        raise InputError(
            f"{name} is truncated: expected {round(declared, 2)} {unit}, got {round(actual, 2)}. Copy the file again."
        )


def check_size(name: object, declared: int, actual: int) -> None:
    """Check a length in bytes, unless `declared` is one of the near-maximum values that programs write to a pipe."""
    if declared < 1 << 48 and all(abs(declared - limit) > 1 << 16 for limit in (0x7F000000, 1 << 31, 1 << 32)):
        check_length(name, declared, actual, "bytes")


def read_declared_size(stream: BinaryIO) -> int:
    """Return the file size in bytes that the WAV, W64 or ASF file `stream` declares, or 0 for another format."""
    if not (field := _FILE_SIZE_FIELD.match(read_at(stream, 0, _MAX_HEADER_BYTES))):
        return 0
    return 8 + int.from_bytes(field[1], "little") if field[1] else int.from_bytes(field[2] or field[3], "little")


def check_last_ogg_page(name: object, data: bytes) -> None:
    """Raise InputError if the last page of `data` is shorter than its segment table declares (RFC 3533)."""
    table_start = data.rfind(b"OggS\0") + 27
    table_end = table_start + int.from_bytes(data[table_start - 1 : table_start])
    check_length(name, table_end + sum(data[table_start:table_end]), len(data), "bytes")


def check_soundfile_log(name: object, log: str) -> None:
    """Raise InputError for the truncation or damage that libsndfile reports only in its `log`."""
    if "reports a hole" in log:
        raise InputError(f"{name} is damaged: an Ogg page is corrupt or missing. Copy the file again.")
    # The last size is that of the samples, unless metadata has filled the log.
    for declared, actual in _LOGGED_SIZE.findall(log)[-1:]:
        check_size(name, int(declared), int(actual or declared))


def check_trailer(name: object, stream: BinaryIO, audio_end: int, metadata_size: int = 0) -> None:
    """Raise InputError if the bytes of `stream` after `audio_end`, other than `metadata_size` bytes, could be audio.

    They are measured without tags and after compression, which shrinks padding and text far more than audio.
    """
    file_size = stream.seek(0, io.SEEK_END)
    max_size = metadata_size + _MAX_METADATA_BYTES + _MAX_METADATA_FRACTION * file_size
    if sum(len(zlib.compress(part, 1)) for part in split_at_tags(read_at(stream, audio_end))) > max_size:
        raise InputError(
            f"{name} has {file_size - audio_end} bytes that cannot be decoded after its audio: it is damaged, or its "
            "header declares too little, as in files joined by cat. Join files with sox, or correct the header with "
            "sox --ignore-length."
        )
