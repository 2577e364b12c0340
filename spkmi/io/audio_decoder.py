"""Decoding of an audio file into blocks of samples: by libsndfile where it can, otherwise by FFmpeg's libraries."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, pairwise
from typing import Any, BinaryIO

import soundfile
from numpy.typing import NDArray
lazy import av

from spkmi.errors import InputError
from spkmi.io import audio_formats, audio_integrity
from spkmi.io.audio_formats import has_trailing_tag, read_at, split_at_tags, strip_trailing_tags
from spkmi.io.audio_integrity import check_length, check_size, check_trailer, read_declared_size
from spkmi.io.sphere import decode_shorten, read_sphere_header

UNKNOWN_SAMPLE_COUNT = (1 << 63) - 1  # libsndfile's length of a streamed FLAC file
_SAMPLES_PER_BLOCK = 1 << 16
_CHUNK_OR_END = re.compile(rb"(?s)\0?[ -~]{4}...\0|.{,8}\Z")  # a RIFF chunk header, or too few bytes for one

type Blocks = Iterator[tuple[NDArray[Any], int]]  # int16 or float samples of shape (samples, channels), and their rate


class _SoundfileError(Exception):
    """libsndfile cannot decode a file completely, but FFmpeg may."""


class _WavSizeError(_SoundfileError):
    """A WAV file has samples after the declared end of its data chunk."""


class _SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        return False  # otherwise soundfile seeks after each read, which fails in a FLAC file of unknown length


def _make_decoding_error(name: object, reason: str) -> InputError:
    return InputError(f"{name} cannot be decoded ({reason}). Copy the file again, or convert it to WAV or FLAC.")


def _split_recordings(stream: BinaryIO, audio_format: str) -> list[BinaryIO]:
    """Return the concatenated recordings in `stream`, without the tags that a decoder would misread."""
    if audio_format in ("mp3", "aac"):
        return [io.BytesIO(part) for part in split_at_tags(read_at(stream, 0))]
    if audio_format == "wav":
        return [audio_formats.strip_wav_metadata(stream)]
    if audio_format != "ogg" and not (audio_format in ("flac", "wv", "amr", "matroska") and has_trailing_tag(stream)):
        return [stream]
    data = strip_trailing_tags(read_at(stream, 0))
    pages = re.finditer(rb"OggS\0(\x02)?", data) if audio_format == "ogg" else ()  # the flag 2 begins a track
    starts = [page.start() for previous, page in pairwise(pages) if page[1] and not previous[1]]
    return [io.BytesIO(data[start:end]) for start, end in pairwise([0, *starts, len(data)])]


def _decode_with_soundfile(stream: BinaryIO, audio_format: str, name: object) -> Blocks:
    """Yield the blocks of `stream`, which must be unbuffered, and check its length."""
    header = read_sphere_header(stream, name) if audio_format == "nistsphere" else None
    if header and header.is_shorten:
        yield decode_shorten(read_at(stream, header.data_offset), header, name), header.rate
        return
    if audio_format == "ogg":
        audio_integrity.check_last_ogg_page(name, read_at(stream, 0))
    stream.seek(0)
    # libsndfile reads a descriptor faster, and soundfile would take the name *.raw to mean headerless.
    with _SequentialSoundFile(os.dup(stream.fileno()) if isinstance(stream, io.FileIO) else stream) as file:
        if file.subtype.startswith("MPEG"):
            raise _SoundfileError
        dtype = "int16" if file.subtype in ("PCM_16", "ULAW", "ALAW") else "float32"
        count, declared_count = 0, (header and header.sample_count) or file.frames  # libsndfile ignores SPHERE's count
        while len(block := file.read(min(_SAMPLES_PER_BLOCK, declared_count - count), dtype, always_2d=True)):
            yield block, file.samplerate
            count += len(block)
        audio_end, log = stream.tell(), file.extra_info

    has_correct_riff_size = audio_format == "wav" and read_declared_size(stream) == stream.seek(0, io.SEEK_END)
    may_be_understated = has_correct_riff_size or (audio_format == "wav" and not count)
    if may_be_understated and not _CHUNK_OR_END.match(read_at(stream, audio_end, 9)):
        raise _WavSizeError
    if not has_correct_riff_size:
        audio_integrity.check_soundfile_log(name, log)
    if audio_format == "ogg" and count < declared_count:  # which is only an estimate from the last timestamp
        raise _SoundfileError
    if declared_count != UNKNOWN_SAMPLE_COUNT:
        check_length(name, declared_count, count, "samples")
    check_trailer(name, stream, audio_formats.skip_metadata_chunks(stream, audio_format, audio_end))


@contextmanager
def _open_container(stream: BinaryIO, audio_format: str, name: object, ignore_length: bool) -> Iterator[Any]:
    """Open `stream` with PyAV, and raise InputError for FFmpeg's errors, including those that a demuxer only logs."""
    av.logging.set_level(max(av.logging.get_level() or 0, av.logging.ERROR))
    av.logging.set_skip_repeated(False)
    options = {"ignore_length": "1"} if ignore_length else {}
    try:
        with av.logging.Capture() as records, audio_formats.open_with_pyav(stream, audio_format, options) as file:
            yield file
    except av.FFmpegError as error:
        raise _make_decoding_error(name, f"{error.strerror}, so it may be truncated or damaged") from None
    except ValueError:  # from the resampler
        raise _make_decoding_error(name, "its sample rate or channel count changes") from None
    for level, component, message in records:
        is_demuxer_error = level <= av.logging.ERROR and component.partition(",")[0] in (audio_format, "")
        if is_demuxer_error and audio_format != "mov":  # whose demuxer logs errors for harmless metadata
            raise _make_decoding_error(name, f"{message.strip()}, so it may be truncated or damaged")


def _decode_packets(container: Any, track: Any, stream: BinaryIO, name: object) -> Iterator[Any]:
    """Yield the frames of `track`, and check the bytes of `stream` after the last packet of `container`."""
    audio_end = metadata_size = packet_end = previous_position = 0
    for packet in container.demux():
        try:
            yield from packet.decode() if packet.stream is track else ()
        except av.InvalidDataError:
            if packet.pos is None or packet.pos + packet.size < container.size:
                raise
            continue  # padding or an unknown tag ends the file, and is part of the trailer
        if packet.pos is None:  # cover art
            metadata_size += packet.size
        else:  # the packets of an Ogg page share its position
            packet_end = (packet_end if packet.pos == previous_position else packet.pos) + packet.size
            audio_end, previous_position = max(audio_end, packet_end), packet.pos
            metadata_size += 4  # an entry of the index
    audio_end = audio_formats.skip_metadata_chunks(stream, container.format.name.partition(",")[0], audio_end)
    check_trailer(name, stream, audio_end, metadata_size)


def _decode_with_pyav(stream: BinaryIO, audio_format: str, name: object, ignore_length: bool) -> Blocks:
    """Yield the blocks of the only audio track of `stream`, and check its length."""
    check_size(name, read_declared_size(stream), file_size := stream.seek(0, io.SEEK_END))
    with _open_container(stream, audio_format, name, ignore_length) as container:
        tracks = [track for track in container.streams.audio if track.codec_context]
        if len(tracks) != 1:
            raise InputError(f"{name}: expected 1 readable audio track, got {len(tracks)}. Extract one track.")
        (track,) = tracks
        # Many old MP3 encoders wrote wrong checksums.
        track.codec_context.options = {"err_detect": "explode" if audio_format == "mp3" else "explode+crccheck"}
        if track.name == "alac" and audio_format == "caf":  # FFmpeg would remove the last frame's padding twice
            track.codec_context.options["flags2"] = "+skip_manual"
        track.codec_context.thread_count = 1  # the log is captured for this thread only
        resampler, count = av.AudioResampler("flt", frame_size=_SAMPLES_PER_BLOCK), 0  # keeps the rate
        for frame in chain(_decode_packets(container, track, stream, name), [None]):
            for block in resampler.resample(frame):
                yield block.to_ndarray().reshape(block.samples, -1), block.sample_rate
                count += block.samples

        if audio_format == "mov":
            check_size(name, max((entry.pos + entry.size for entry in track.index_entries), default=0), file_size)
        elif audio_format in ("aiff", "caf"):  # the declared count includes the padding of ALAC's last frame
            check_length(name, track.frames, count, "samples", tolerance=4096 if track.name == "alac" else 0)
        elif audio_format in ("mp3", "wv") and container.duration_estimation_method == "stream" and count:
            check_length(name, (container.duration or 0) / av.time_base, count / resampler.rate, "s", tolerance=0.1)


def decode_stream[Result](stream: BinaryIO, name: object, collect: Callable[[Blocks], Result]) -> Result:
    """Pass the blocks of the seekable `stream` to `collect`, and again from the start if libsndfile fails."""
    audio_format, stream = audio_formats.detect_format(stream)
    if audio_format is None:
        raise _make_decoding_error(name, "no known audio format, or a truncated or damaged header")
    parts, ignore_length = _split_recordings(stream, audio_format), False
    if audio_format in audio_formats.SOUNDFILE_SIGNATURE.groupindex:
        try:
            return collect(block for part in parts for block in _decode_with_soundfile(part, audio_format, name))
        except (soundfile.LibsndfileError, _SoundfileError) as error:
            if audio_format in ("flac", "nistsphere"):  # FFmpeg has no other codec for these, and conceals damage
                raise _make_decoding_error(name, getattr(error, "error_string", "").rstrip(".")) from None
            ignore_length = isinstance(error, _WavSizeError)
    blocks = (block for part in parts for block in _decode_with_pyav(part, audio_format, name, ignore_length))
    with closing(blocks):  # ends the log capture now, even if an error's traceback keeps the generator alive
        return collect(blocks)
