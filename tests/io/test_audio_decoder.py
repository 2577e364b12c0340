"""A file of any format is read completely or rejected."""

import gc
import io
import struct
import sys
from functools import cache
from itertools import product
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from audio_files import APE, ID3V1, ID3V2, LOSSLESS, LOSSY, PYAV_OPTIONS, RATE, encode_audio, encode_with_pyav
from matplotlib.image import imsave
from scipy.signal import correlate
from support import encode_sphere, run_checked, synthesize_speech

from spkmi.errors import InputError
from spkmi.io import audio_decoder
from spkmi.io.audio import decode_audio, read_audio, read_duration, read_spooled_audio
from spkmi.io.audio_formats import detect_format

SAMPLES = synthesize_speech(3, RATE)
ENCODINGS = LOSSLESS + LOSSY
CONCATENABLE = ["mp3", "bare mp3", "vbr mp3", "aac", "vorbis", "opus", "ogg flac", "wavpack", "webm"]
LIST_CHUNK = b"LIST\x0e\0\0\0INFOISFT\2\0\0\0x\0"
COVER_ART = np.random.default_rng(0).bytes(50_000)


@cache
def make_file(encoding):
    return encode_audio(SAMPLES, encoding)


def make_wav(data_size, riff_size=None, trailer=b""):
    data = bytearray(make_file("wav") + trailer)
    struct.pack_into("<I", data, 4, len(data) - 8 if riff_size is None else riff_size)
    struct.pack_into("<I", data, 40, data_size)
    return data


def make_flac(declared_count):
    data = bytearray(make_file("flac"))
    data[22:42] = declared_count.to_bytes(4) + bytes(16)
    return bytes(data)


def clear_ogg_end_flag(data):
    pages = []
    for body in data.split(b"OggS\0")[1:]:
        page, remainder = b"OggS\0" + bytes([body[0] & ~4]) + body[1:17] + bytes(4) + body[21:], 0
        for byte in page:
            remainder ^= byte << 24
            for _ in range(8):
                remainder = remainder << 1 ^ 0x104C11DB7 * (remainder >> 31)
        pages.append(page[:22] + struct.pack("<I", remainder) + page[26:])
    return b"".join(pages)


def decode_samples(data, channel=None):
    return decode_audio(bytes(data), "the file", channel).resample_to(RATE).samples


def assert_same_waveform(actual, expected):
    assert -600 < len(actual) - len(expected) < 2400  # an encoder's delay and padding
    expected = expected.astype(float)
    assert correlate(actual, expected).max() / (expected @ expected) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("prefix", "suffix"), [(b"", b""), (ID3V2, APE + ID3V1), (b"", ID3V2)], ids=range(3))
def test_decoder_ignores_tags_and_file_name(tmp_path, capfd, encoding, prefix, suffix):
    (tmp_path / "a.raw").write_bytes(prefix + make_file(encoding) + suffix)
    (tmp_path / "a.mp3").symlink_to("a.raw")
    for name in ("a.raw", "a.mp3"):
        samples = read_audio(tmp_path / name).resample_to(RATE).samples
        (np.testing.assert_array_equal if encoding in LOSSLESS else assert_same_waveform)(samples, SAMPLES)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("encoding", ["mp3", "alac", "ogg flac", "webm", "w64"])
def test_stereo_file_requires_channel(encoding):
    data = encode_audio(np.column_stack([synthesize_speech(3, RATE, voice=1), SAMPLES]), encoding)
    assert_same_waveform(decode_samples(data, 1), SAMPLES)
    with pytest.raises(InputError, match="`channel`"):
        decode_samples(data)
    with pytest.raises(InputError, match="channel 2"):
        decode_samples(data, 2)


@pytest.mark.parametrize("encoding", [encoding for encoding in ENCODINGS if encoding != "bare mp3"])
def test_truncated_file_is_rejected(capfd, encoding):
    data = make_file(encoding)
    for fraction in (0.31, 0.62, 0.93):
        with pytest.raises(InputError, match=r"truncated|cannot be decoded"):
            decode_samples(data[: int(fraction * len(data)) | 1])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("encoding", [*LOSSLESS[:9], "wma"])
def test_slightly_truncated_file_is_rejected(encoding):
    for size in (len(make_file(encoding)) - 20, 16384):
        with pytest.raises(InputError, match=r"truncated|cannot be decoded"):
            decode_samples(make_file(encoding)[:size])


def test_truncated_m4a_with_leading_index_is_rejected():
    data = encode_with_pyav(SAMPLES, "ipod", "aac", {"movflags": "empty_moov+delay_moov+skip_trailer"})
    with pytest.raises(InputError, match="truncated"):
        decode_samples(data[:-20])


def test_truncated_wav_with_long_metadata_is_rejected():
    body = make_file("wav")[8:36] + 200 * LIST_CHUNK + make_file("wav")[36:]
    with pytest.raises(InputError, match="truncated"):
        decode_samples(b"RIFF" + struct.pack("<I", len(body)) + body[:-1000])


@pytest.mark.parametrize(("encoding", "boundary"), [("vbr mp3", b"\xff\xf3"), ("webm", b"\xa3")])
def test_truncation_at_frame_boundary_is_rejected(encoding, boundary):
    data = make_file(encoding)
    with pytest.raises(InputError, match="truncated"):
        decode_samples(data[: data.rindex(boundary, 0, len(data) - 2000)])


@pytest.mark.parametrize("encoding", ["flac", "ogg flac", *(encoding for encoding in LOSSY if encoding != "wma")])
def test_damaged_file_is_rejected(capfd, encoding):
    data = bytearray(make_file(encoding))
    data[len(data) // 2 : len(data) // 2 + 1000] = bytes(1000)
    with pytest.raises(InputError):
        decode_samples(data)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("encoding", CONCATENABLE)
def test_concatenated_streams_are_read_completely(encoding):
    assert len(decode_samples(2 * make_file(encoding))) >= 2 * len(SAMPLES)


@pytest.mark.parametrize("encoding", ["mp3", "bare mp3", "aac"])
def test_tags_between_concatenated_streams_are_skipped(encoding):
    expected = np.tile(decode_samples(make_file(encoding)), 2)
    np.testing.assert_array_equal(decode_samples(2 * (make_file(encoding) + APE + ID3V1)), expected)


@pytest.mark.parametrize("encoding", [encoding for encoding in ENCODINGS if encoding not in CONCATENABLE])
def test_concatenated_containers_are_rejected(encoding):
    with pytest.raises(InputError, match="cannot be decoded"):
        decode_samples(2 * make_file(encoding))


@pytest.mark.parametrize("encoding", ["wav", "aiff", "sphere", "vorbis", "mp3", "webm", "wma"])
def test_trailing_audio_of_other_format_is_rejected(encoding):
    with pytest.raises(InputError):
        decode_samples(make_file(encoding) + make_file("m4a"))


@pytest.mark.parametrize(("muxer", "streamed"), [("w64", False), *product(["wav", "aiff", "caf", "au"], [False, True])])
def test_float_pcm_is_decoded_exactly(muxer, streamed):
    for bit_count in (32, 64):
        codec = f"pcm_f{bit_count}{'le' if muxer in ('wav', 'w64') else 'be'}"
        data = encode_with_pyav(SAMPLES, muxer, codec, streamed=streamed)
        np.testing.assert_array_equal(decode_samples(data), SAMPLES)


@pytest.mark.parametrize("encoding", ["wma", "webm", "mp3", "ogg flac", "wavpack"])
def test_streamed_file_is_read_completely(encoding):
    assert_same_waveform(decode_samples(encode_with_pyav(SAMPLES, *PYAV_OPTIONS[encoding], streamed=True)), SAMPLES)


@pytest.mark.parametrize("encoding", ["wma", "m4a"])
def test_longer_video_track_is_not_truncation(encoding):
    assert_same_waveform(decode_samples(encode_with_pyav(SAMPLES, *PYAV_OPTIONS[encoding], video_seconds=9)), SAMPLES)


def test_alac_in_caf_is_read_exactly():
    stream = io.BytesIO()
    soundfile.write(stream, SAMPLES, RATE, "ALAC_16", format="CAF")
    for data in (stream.getvalue(), encode_with_pyav(SAMPLES, "caf", "alac")):
        np.testing.assert_array_equal(decode_samples(data), SAMPLES)


def test_amr_with_variable_frame_size_is_read_completely():
    no_data_frame, speech_frame = b"\x7c", b"\x3c" + bytes(range(31))
    audio = decode_audio(b"#!AMR\n" + 100 * b"\x04\1\2\3\4\5\6\7\1\2\3\4\0" + no_data_frame + 100 * speech_frame, "a")
    assert audio.seconds >= 4


@pytest.mark.parametrize("codec", ["libopus", "flac"])
def test_ogg_segments_without_end_flag_are_read_completely(codec):
    segment = clear_ogg_end_flag(encode_with_pyav(SAMPLES, "ogg", codec))
    assert_same_waveform(decode_samples(segment), SAMPLES)
    assert len(decode_samples(2 * segment)) == 2 * len(decode_samples(segment))


def test_voice_message_without_end_flag_is_read_completely():
    assert_same_waveform(decode_samples(clear_ogg_end_flag(make_file("opus").replace(b"libopus", b"a phone"))), SAMPLES)


def test_stored_error_does_not_disturb_later_checks():
    with pytest.raises(InputError, match="`channel`") as stored:
        decode_samples(encode_audio(np.column_stack([SAMPLES, SAMPLES]), "webm"))
    with av.logging.Capture() as records:
        del stored
        gc.collect()
        av.logging.log(av.logging.ERROR, "test", "message")
    assert len(records) == 1


def test_wavpack_without_last_block_is_rejected():
    data = encode_audio(np.tile(SAMPLES, 3), "wavpack")
    with pytest.raises(InputError, match="truncated"):
        decode_samples(data[: data.rindex(b"wvpk")])


def test_vbr_mp3_without_frame_count_is_read_completely():
    loud_then_quiet = np.concatenate([np.random.default_rng(0).integers(-9000, 9000, RATE), SAMPLES // 50])
    data = encode_audio(loud_then_quiet.astype(np.int16), "vbr mp3")
    assert_same_waveform(decode_samples(data[data.index(data[:2], data.index(b"Xing")) :]), loud_then_quiet)


def test_non_utf8_tag_is_ignored():
    assert b"Lavf" in make_file("webm")  # in the tag that names the encoder
    assert_same_waveform(decode_samples(make_file("webm").replace(b"Lavf", b"Caf\xe9")), SAMPLES)


def test_webm_with_unknown_cluster_sizes_is_checked():
    head, *clusters = make_file("live webm").split(cluster_id := b"\x1f\x43\xb6\x75")
    data = cluster_id.join([head, *(b"\xff" + cluster[9 - cluster[0].bit_length() :] for cluster in clusters)])
    assert_same_waveform(decode_samples(data), SAMPLES)
    with pytest.raises(InputError, match="truncated"):
        decode_samples(data[:-5])


@pytest.mark.parametrize(
    ("data_size", "riff_size"), [(0, 0), (0, 36), (0, None), (48000, None), (95900, None), (200000, None), (96000, 36)]
)
def test_wav_with_wrong_sizes_is_read_completely(data_size, riff_size):
    np.testing.assert_array_equal(decode_samples(make_wav(data_size, riff_size)), SAMPLES)


@pytest.mark.parametrize("size", [0x7FFF0000, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_streamed_wav_is_read_completely(size):
    np.testing.assert_array_equal(decode_samples(make_wav(size, size)), SAMPLES)


@pytest.mark.parametrize("trailer", [b"", LIST_CHUNK], ids=range(2))
def test_wav_chunks_around_samples_are_skipped(trailer):
    body = make_file("wav")[8:36] + LIST_CHUNK + make_file("wav")[36:] + trailer
    np.testing.assert_array_equal(decode_samples(b"RIFF" + struct.pack("<I", len(body)) + body), SAMPLES)


@pytest.mark.parametrize("chunk", [b"", b"LIST\x1a\0\0\0INFOISFT\x0e\0\0\0Lavf59.27.100\0"], ids=range(2))
def test_canonical_wav_bypasses_libsndfile(monkeypatch, chunk):
    body = make_file("wav")[8:36] + chunk + make_file("wav")[36:]
    monkeypatch.setattr(audio_decoder, "_SequentialSoundFile", None)
    np.testing.assert_array_equal(decode_samples(b"RIFF" + struct.pack("<I", len(body)) + body), SAMPLES)


def test_undeclared_samples_are_rejected():
    for data in (make_wav(48000, 48036), encode_sphere(SAMPLES.tobytes(), 24000, rate=RATE)):
        with pytest.raises(InputError, match="48000 bytes"):
            decode_samples(data)


@pytest.mark.parametrize("encoding", ["wav", "sphere", "flac", "w64", "bare mp3", "vorbis"])
def test_trailing_zeros_are_ignored(encoding):
    np.testing.assert_array_equal(
        decode_samples(make_file(encoding) + bytes(9000)), decode_samples(make_file(encoding))
    )


def test_streamed_flac_is_read_completely():
    np.testing.assert_array_equal(decode_samples(make_flac(0)), SAMPLES)


def test_flac_with_low_sample_count_is_rejected():
    with pytest.raises(InputError, match="declares too little"):
        decode_samples(make_flac(20000))


@pytest.mark.parametrize("encoding", ["wav", "sphere", "flac", "mp3", "aac", "m4a", "wma", "w64"])
def test_trailing_cover_art_is_ignored(tmp_path, encoding):
    tag = COVER_ART + b"APETAGEX\xd0\7\0\0" + struct.pack("<II", len(COVER_ART) + 32, 1) + bytes(12)
    (tmp_path / "a").write_bytes(make_file(encoding) + tag)
    np.testing.assert_array_equal(read_audio(tmp_path / "a").samples, decode_samples(make_file(encoding)))


def test_non_audio_file_is_not_detected():
    text = 'File type = "ooTextFile"\n' * 500
    image = io.BytesIO()
    imsave(image, np.eye(64), format="jpeg")
    for data in (text.encode(), text.encode("utf-16"), image.getvalue(), COVER_ART, SAMPLES.tobytes(), bytes(9000)):
        assert detect_format(io.BytesIO(data))[0] is None


@pytest.mark.parametrize("declared_count", [0, len(SAMPLES)])
def test_flac_duration_needs_no_sample_count(tmp_path, declared_count):
    (tmp_path / "a").write_bytes(make_flac(declared_count))
    assert read_duration(tmp_path / "a") == 3


def test_truncated_streamed_flac_is_rejected():
    with pytest.raises(InputError, match="cannot be decoded"):
        decode_samples(make_flac(0)[:-1000])


def test_lossy_audio_may_exceed_full_scale():
    square_wave = np.tile(np.repeat(np.int16([32767, -32768]), 40), 200)
    assert decode_samples(encode_audio(square_wave, "m4a")).max() > 32768


def test_fallback_to_pyav_discards_partial_samples(tmp_path, monkeypatch):
    def fail_after_first_block(*_):
        yield SAMPLES[:100, None], RATE
        soundfile.read(io.BytesIO(b"not audio"))

    monkeypatch.setattr(audio_decoder, "_decode_with_soundfile", fail_after_first_block)
    (tmp_path / "a").write_bytes(make_file("aiff"))
    np.testing.assert_array_equal(read_spooled_audio(tmp_path / "a", None).samples[:], SAMPLES)


@pytest.mark.parametrize(
    "text",
    ["ffconcat version 1.0\nfile a.aac\n", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}/a.aac\n#EXT-X-ENDLIST\n"],
)
@pytest.mark.parametrize("name", ["list.m3u8", "list.mp3"])
def test_playlist_is_rejected(tmp_path, monkeypatch, text, name):
    monkeypatch.chdir(tmp_path)
    Path("a.aac").write_bytes(make_file("aac"))
    Path(name).write_text(text.format(tmp_path))
    with pytest.raises(InputError, match="no known audio format"):
        read_audio(Path(name))


@pytest.mark.parametrize("encoding", ["rifx", "flac", "sphere"])
def test_soundfile_format_does_not_import_pyav(tmp_path, encoding):
    (tmp_path / "a").write_bytes(make_file(encoding))
    code = f"import sys, spkmi.io.wav_scp as w; w.read_recording('{tmp_path}/a'); print('av' in sys.modules)"
    assert run_checked(sys.executable, "-c", code).strip() == "False"
