"""Detection of an audio file's format by its content, and of tags, which the libraries skip in only some formats."""

import io
import re
import struct
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, BinaryIO, Literal

lazy import av

# Groups have the names of FFmpeg's demuxers. libsndfile decodes these formats, so that they need no import of PyAV.
SOUNDFILE_SIGNATURE = re.compile(
    rb"(?s)(?P<wav>R(?:IFF|IFX|F64)....WAVE)|(?P<flac>fLaC)|(?P<nistsphere>NIST_1A)|(?P<aiff>FORM....AIF[FC])"
    rb"|(?P<au>\.snd\0)|(?P<ogg>OggS\0)"
)
# libsndfile guesses the length of MP3, reads float W64 as integers if its header is WAVE_FORMAT_EXTENSIBLE, and reads
# CAF from the wrong offset after large metadata.
_PROBE_OPTIONS = {"format_whitelist": "w64,caf,mp3,aac,mov,matroska,asf,amr,wv", "formatprobesize": "16384"}
_TEXT = re.compile(rb"\xff\xfe|\xfe\xff|[^\0-\x08]*+\Z")  # a UTF-16 byte order mark, or no binary bytes
_ID3V2_HEADER = re.compile(rb"ID3[\2-\4]\0(.)([\0-\x7f]{4})", re.DOTALL)
_ID3V2_HEADER_BYTES, _ID3V1_BYTES, _APE_FOOTER_BYTES = 10, 128, 32
# An ID3v2 header, or an ID3v1 tag that an MP3 or AAC frame follows.
_INNER_TAG = re.compile(_ID3V2_HEADER.pattern + rb"|TAG[^\1-\x1f]{90}.{35}(?=\xff[\xe0-\xff])", re.DOTALL)
# The id of a chunk that neither contains samples nor begins another file.
_METADATA_ID = rb"(?!data|SSND|mdat|RIF[FX]|RF64|FORM|riff|caff|ftyp)[ -~]{4}"
# For each format: a chunk's header with its size, the byte order, and whether the size includes the header.
_CHUNK_LAYOUTS: dict[str, tuple[bytes, Literal["little", "big"], bool]] = {
    "wav": (rb"(?s)\0?(%b(.{4}))" % _METADATA_ID, "little", False),
    "aiff": (rb"(?s)\0?(%b(.{4}))" % _METADATA_ID, "big", False),
    "caf": (rb"(?s)(%b(.{8}))" % _METADATA_ID, "big", False),
    "w64": (rb"(?s)\0*(%b.{12}(.{8}))" % _METADATA_ID, "little", True),
    "mov": (rb"(?s)((.{4})%b)" % _METADATA_ID, "big", True),
}
# The lengths of the search at the end of a file. The search for chunks is slower, and runs on every streamed WAV file.
_MAX_TAG_BYTES, _MAX_CHUNK_BYTES = 1 << 23, 1 << 20
_STREAMED_W64_HEADER = re.compile(rb"(?s)riff.{12}(?:\0{8}|\xff{8}).*?data.{20}")
# libsndfile, and thus sox, writes this empty header to a pipe twice before the samples, and a final header after them.
_REPEATED_HEADER = re.compile(rb"(?s)caff.*?data\0{7}\x04\0{4}(?=caff)|riff.{12}\0{8}.*?data.{20}(?=riff)")


def read_at(stream: BinaryIO, offset: int, size: int = -1) -> bytes:
    stream.seek(offset)
    return stream.read(size)


def _get_id3v2_size(data: bytes) -> int:
    """Return the size in bytes of the ID3v2 tag whose header begins `data`, or 0 if there is none."""
    if not (header := _ID3V2_HEADER.match(data)):
        return 0
    has_footer = bool(header[1][0] & 0x10)
    body_size = sum(byte << 7 * index for index, byte in enumerate(reversed(header[2])))
    return body_size + _ID3V2_HEADER_BYTES * (1 + has_footer)


def skip_leading_tags(stream: BinaryIO) -> int:
    """Return the offset of the first byte of `stream` after its leading tags."""
    offset = 0
    while size := _get_id3v2_size(read_at(stream, offset, _ID3V2_HEADER_BYTES)):
        offset += size
    return offset


def strip_trailing_tags(data: bytes) -> bytes:
    if data[-_ID3V1_BYTES:].startswith(b"TAG"):
        data = data[:-_ID3V1_BYTES]
    if ape := re.match(rb"APETAGEX.{4}(.{4}).{7}(.)", data[-_APE_FOOTER_BYTES:], re.DOTALL):
        has_header = bool(ape[2][0] & 0x80)
        data = data[: -int.from_bytes(ape[1], "little") - _APE_FOOTER_BYTES * has_header]
    start = data.rfind(b"ID3")
    return data[:start] if _get_id3v2_size(data[start : start + _ID3V2_HEADER_BYTES]) == len(data) - start else data


def has_trailing_tag(stream: BinaryIO) -> bool:
    tail = read_at(stream, max(stream.seek(0, io.SEEK_END) - _MAX_TAG_BYTES, 0))
    return len(strip_trailing_tags(tail)) < len(tail)


def split_at_tags(data: bytes) -> list[bytes]:
    """Return the non-empty parts of `data` between its tags."""
    parts, start = [], 0
    while tag := _INNER_TAG.search(data, start):
        parts.append(data[start : tag.start()])
        start = tag.start() + (_get_id3v2_size(tag[0]) or _ID3V1_BYTES)
    return list(filter(None, map(strip_trailing_tags, [*parts, data[start:]])))


def skip_metadata_chunks(stream: BinaryIO, audio_format: str, offset: int) -> int:
    """Return the offset after the complete metadata chunks that start at the byte `offset` of `stream`."""
    if audio_format not in _CHUNK_LAYOUTS:
        return offset
    pattern, byte_order, includes_header = _CHUNK_LAYOUTS[audio_format]
    while header := re.match(pattern, read_at(stream, offset, 32)):
        end = offset + (header.start(1) if includes_header else header.end()) + int.from_bytes(header[2], byte_order)
        if not offset < end <= stream.seek(0, io.SEEK_END):
            break
        offset = end
    return offset


def strip_wav_metadata(stream: BinaryIO) -> BinaryIO:
    """Return the RIFF file `stream` without its final LIST and id3 chunks, if a wrong data size would include them."""
    file_size, data_start = stream.seek(0, io.SEEK_END), skip_metadata_chunks(stream, "wav", 12)
    header = re.match(rb"(?s)\0?data(.{4})", read_at(stream, data_start, 9))
    if not header or read_at(stream, 0, 4) != b"RIFF":
        return stream
    data_end = data_start + header.end() + int.from_bytes(header[1], "little")
    if file_size - skip_metadata_chunks(stream, "wav", data_end) in (0, 1):  # the last chunk may have a padding byte
        return stream
    search_start = max(data_start, file_size - _MAX_CHUNK_BYTES)
    for chunk in re.finditer(rb"LIST|id3 |ID3 ", read_at(stream, search_start)):
        if file_size - skip_metadata_chunks(stream, "wav", end := search_start + chunk.start()) in (0, 1):
            return io.BytesIO(b"RIFF" + ((end - 8) % (1 << 32)).to_bytes(4, "little") + read_at(stream, 8, end - 8))
    return stream


def _finalize_streamed_header(stream: BinaryIO, head: bytes) -> BinaryIO:
    """Return `stream`, which starts with `head`, with a valid header if it is W64 or CAF that was written to a pipe."""
    if repeated := _REPEATED_HEADER.match(head):
        data, size = read_at(stream, 0), repeated.end()
        is_complete = data[-size:].startswith(head[:4])
        stream = io.BytesIO(data[-size:] + data[2 * size : -size] if is_complete else b"")
    if header := _STREAMED_W64_HEADER.match(read_at(stream, 0, len(head))):
        content = bytearray(read_at(stream, 0))
        struct.pack_into("<Q", content, 16, len(content))
        struct.pack_into("<Q", content, header.end() - 8, len(content) - header.end() + 24)
        stream = io.BytesIO(content)
    return stream


def open_with_pyav(stream: BinaryIO, audio_format: str | None, options: dict[str, str]) -> Any:
    """Open `stream` without its name, which may be wrong, and without protocols, which could open other files."""

    def seek_stream(offset: int, whence: int) -> int:
        with suppress(OSError, ValueError, OverflowError):
            return stream.seek(offset, whence)
        return -1  # a demuxer has read a trailing tag as a huge chunk, and stops there

    stream.seek(0)
    unnamed: Any = SimpleNamespace(read=stream.read, seek=seek_stream, tell=stream.tell)
    return av.open(unnamed, "r", audio_format, container_options={**options, "protocol_whitelist": "none"})


def detect_format(stream: BinaryIO) -> tuple[str | None, BinaryIO]:
    """Return the format of `stream`, or None if it is not supported audio, and its content after any leading tags."""
    if offset := skip_leading_tags(stream):
        stream = io.BytesIO(read_at(stream, offset))
    if signature := SOUNDFILE_SIGNATURE.match(head := read_at(stream, 0, 16384)):
        return signature.lastgroup, stream
    if not _TEXT.match(head):
        stream = _finalize_streamed_header(stream, head)
        with suppress(av.FFmpegError), av.logging.Capture(), open_with_pyav(stream, None, _PROBE_OPTIONS) as file:
            if file.streams.audio and file.probe_score > 1:  # one accidental MP3 sync word scores 1
                return file.format.name.partition(",")[0], stream
    return None, stream
