"""Headers that were written to a pipe, and metadata around the samples."""

import io
import struct

import numpy as np
import pytest
import soundfile
from audio_files import RATE, encode_audio, encode_with_pyav
from support import synthesize_speech

from spkmi.errors import InputError
from spkmi.io.audio import decode_audio

SAMPLES = synthesize_speech(1, RATE)
COVER_ART = np.random.default_rng(0).bytes(1_200_000)
LIST_CHUNK = b"LIST\x0e\0\0\0INFOISFT\2\0\0\0x\0"
# The header of a chunk with COVER_ART, and the format, offset and excluded byte count of the file's size field.
CONTAINERS = {
    "wav": (struct.pack("<4sI", b"bext", len(COVER_ART)), ("<I", 4, 8)),
    "rf64": (struct.pack("<4sI", b"id3 ", len(COVER_ART)), ("<Q", 20, 8)),
    "w64": (struct.pack("<16sQ", b"bext", len(COVER_ART) + 24), ("<Q", 16, 0)),
    "aiff": (struct.pack(">4sI", b"APPL", len(COVER_ART)), (">I", 4, 8)),
    "caf": (struct.pack(">4sQ", b"uuid", len(COVER_ART)), None),
    "alac": (struct.pack(">I4s", len(COVER_ART) + 8, b"uuid"), None),
}


def decode_samples(data):
    return decode_audio(bytes(data), "the file").samples


def encode_as_sox_pipe(encoding):
    """Return a file with the three headers that libsndfile writes when it cannot seek."""
    data, empty_file = encode_audio(SAMPLES, encoding), encode_audio(SAMPLES[:0], encoding)
    if encoding == "w64":
        empty_file = empty_file[:16] + bytes(8) + empty_file[24:]
    final_header = empty_file if encoding == "w64" else data[: len(empty_file)]
    return 2 * empty_file + data[len(empty_file) :] + final_header


@pytest.mark.parametrize("codec", ["pcm_s16le", "pcm_s24le", "pcm_f32le"])
@pytest.mark.parametrize(("muxer", "options"), [("w64", {}), ("wav", {"rf64": "always"})])
def test_streamed_64_bit_container_is_read_exactly(muxer, options, codec):
    data = encode_with_pyav(SAMPLES, muxer, codec, options, streamed=True)
    np.testing.assert_array_equal(decode_samples(data), SAMPLES)


@pytest.mark.parametrize("encoding", ["w64", "caf"])
def test_repeated_headers_are_not_samples(encoding):
    np.testing.assert_array_equal(decode_samples(encode_as_sox_pipe(encoding)), SAMPLES)


@pytest.mark.parametrize("encoding", ["w64", "caf"])
def test_missing_final_header_is_rejected(encoding):
    with pytest.raises(InputError, match="truncated"):
        decode_samples(encode_as_sox_pipe(encoding)[:-5000])


def test_sphere_without_sample_count_is_read_completely():
    data = encode_audio(SAMPLES, "sphere").replace(b"sample_count", b"unused_field")
    np.testing.assert_array_equal(decode_samples(data), SAMPLES)


@pytest.mark.parametrize("encoding", CONTAINERS)
@pytest.mark.parametrize("precedes_samples", [False, True])
def test_large_metadata_chunk_is_skipped(encoding, precedes_samples):
    chunk_header, size_field = CONTAINERS[encoding]
    data = bytearray(encode_audio(SAMPLES, encoding))
    offset = len(data)
    if precedes_samples and encoding != "alac":  # whose index contains absolute offsets
        offset = data.index(b"SSND" if encoding == "aiff" else b"data")
    data[offset:offset] = chunk_header + COVER_ART
    if size_field:
        field_format, field_offset, excluded_count = size_field
        struct.pack_into(field_format, data, field_offset, len(data) - excluded_count)
    np.testing.assert_array_equal(decode_samples(data), SAMPLES)


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT"])
@pytest.mark.parametrize("data_size", [0, 1000, 200_000, 0xFFFFFFFF])
def test_trailing_metadata_of_wrongly_sized_wav_is_dropped(subtype, data_size):
    stream = io.BytesIO()
    soundfile.write(stream, SAMPLES if subtype == "PCM_16" else SAMPLES / 32768, RATE, subtype, format="WAV")
    data = bytearray(stream.getvalue() + LIST_CHUNK + b"id3 " + struct.pack("<I", 50_000) + COVER_ART[:50_000])
    struct.pack_into("<I", data, data.index(b"data") + 4, data_size)
    np.testing.assert_array_equal(decode_samples(data), SAMPLES)
