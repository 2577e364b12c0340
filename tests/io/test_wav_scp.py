import io
import shlex
import subprocess
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile
from support import ENVIRONMENT, synthesize_speech

from spkmi.errors import InputError
from spkmi.io.audio import read_audio
from spkmi.io.wav_scp import DecodeCommand, list_audio_paths, read_recording

RATE = 16000
STEREO = np.column_stack([synthesize_speech(0.5, RATE), synthesize_speech(0.5, RATE, voice=1)])


@pytest.fixture
def stereo_path(tmp_path):
    path = tmp_path / 'it\'s $a "call" é.sph'
    soundfile.write(path, STEREO, RATE, "PCM_16", format="NIST")
    return path


def run_in_shell(entry):
    """Run the wav.scp `entry` as Kaldi does, and return its samples and rate."""
    wav = subprocess.run(["sh", "-c", entry[:-1]], capture_output=True, check=True, env=ENVIRONMENT).stdout
    assert soundfile.info(io.BytesIO(wav)).subtype == "PCM_16"
    return soundfile.read(io.BytesIO(wav), dtype="int16")


def test_kaldi_commands_need_no_programs(stereo_path, tmp_path):
    audio = read_recording(f"/absent/sph2pipe -f wav -p -c 2 {shlex.quote(str(stereo_path))} |")
    assert np.array_equal(audio.samples, STEREO[:, 1])
    soundfile.write(tmp_path / "a.flac", STEREO[:, 0], RATE)
    assert np.array_equal(read_recording(f"/absent/flac -c -d -s {tmp_path}/a.flac |").samples, STEREO[:, 0])


def test_other_commands_run_in_shell(stereo_path):
    assert np.array_equal(read_recording(f"cat {shlex.quote(str(stereo_path))} | cat |", 0).samples, STEREO[:, 0])


def test_decode_command_matches_shell_for_16_bit_audio(stereo_path):
    entry = DecodeCommand((stereo_path, stereo_path), 1, 8000).format_entry()
    samples, rate = run_in_shell(entry)
    assert (rate, len(samples)) == (8000, len(STEREO))
    assert np.array_equal(read_recording(entry).samples, samples)


@pytest.mark.parametrize(("subtype", "gain"), [("FLOAT", 50), ("FLOAT", 1e-5), ("PCM_24", 1e-2)])
@pytest.mark.parametrize("rate", [RATE, 8000])
def test_decode_command_preserves_high_resolution_audio(tmp_path, subtype, gain, rate):
    soundfile.write(path := tmp_path / "a.wav", STEREO[:, 0] / 32768 * gain, RATE, subtype)
    entry, expected = DecodeCommand((path,), rate=rate).format_entry(), read_audio(path).resample_to(rate).samples
    np.testing.assert_array_equal(read_recording(entry).samples, expected)
    np.testing.assert_allclose(run_in_shell(entry)[0], expected / np.abs(expected).max() * 32767, atol=0.51)


def test_archive_offset_selects_record(tmp_path):
    records = {"a": (RATE, STEREO[:, 0].copy()), "b": (RATE, STEREO[:, 1].copy())}
    kaldiio.save_ark(str(archive := tmp_path / "wav.ark"), records, scp=str(tmp_path / "wav.scp"))
    for line in (tmp_path / "wav.scp").read_text().splitlines():
        key, entry = line.split(maxsplit=1)
        np.testing.assert_array_equal(read_recording(entry).samples, records[key][1])
        assert list_audio_paths(entry) == [archive]
    with pytest.raises(InputError, match=r"wav\.ark:3 .*WAV record"):
        read_recording(f"{archive}:3")
    archive.write_bytes(archive.read_bytes()[:-2])
    with pytest.raises(InputError, match="truncated"):
        read_recording(entry)


def test_file_name_may_resemble_archive_offset(tmp_path):
    soundfile.write(entry := f"{tmp_path}/at 10:30", STEREO[:, 0], RATE, format="WAV")
    assert list_audio_paths(entry) == [Path(entry)]
    assert np.array_equal(read_recording(entry).samples, STEREO[:, 0])
