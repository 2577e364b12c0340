import numpy as np
import pytest
from support import encode_sphere, synthesize_speech

from spkmi.errors import InputError
from spkmi.io.audio import decode_audio, read_audio


def expand_mu_law(code):
    code = ~code & 255
    magnitude = ((((code & 15) << 3) + 132) << ((code >> 4) & 7)) - 132
    return -magnitude if code & 128 else magnitude


def expand_a_law(code):
    code ^= 0x55
    exponent, mantissa = (code >> 4) & 7, ((code & 15) << 4) + 8
    magnitude = (mantissa + 256) << (exponent - 1) if exponent else mantissa
    return magnitude if code & 128 else -magnitude


@pytest.mark.parametrize(("coding", "expand_code"), [("ulaw", expand_mu_law), ("alaw", expand_a_law)])
@pytest.mark.parametrize("channel", [0, 1])
def test_g711_codes_match_standard(coding, expand_code, channel):
    audio = decode_audio(encode_sphere(bytes(range(256)), 128, 2, coding, 1, "1"), "a.sph", channel)
    assert audio.samples.tolist() == [expand_code(code) for code in range(channel, 256, 2)]


@pytest.mark.parametrize(("byte_order", "dtype"), [("01", "<i2"), ("10", ">i2")])
def test_pcm_ignores_file_name_and_trailing_bytes(tmp_path, byte_order, dtype):
    samples = synthesize_speech(0.5)
    data = encode_sphere(samples.astype(dtype).tobytes() + b"junk", len(samples), order=byte_order)
    (tmp_path / "SA1.WAV").write_bytes(data)
    assert np.array_equal(read_audio(tmp_path / "SA1.WAV").samples, samples)


def test_unfinished_header_is_read_completely():
    assert np.array_equal(
        decode_audio(encode_sphere(synthesize_speech(0.5).tobytes(), 0), "a.sph").samples, synthesize_speech(0.5)
    )


def test_unknown_coding_is_rejected():
    with pytest.raises(InputError, match="wavpack"):
        decode_audio(encode_sphere(bytes(200), 100, coding="pcm,embedded-wavpack"), "a.sph")
