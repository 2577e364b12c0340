"""prepare_folder loses no speaker, and counts no recording twice."""

import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile
from audio_files import ID3V1, ID3V2, RATE, encode_audio
from support import ENVIRONMENT, read_fields, synthesize_speech

from spkmi.protocols import duplicates


@cache
def make_recording(index, encoding="wav"):
    return encode_audio(synthesize_speech(1, RATE, take=index), encoding)


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_files(files):
        for name, data in files.items():
            (path := Path("voices", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    write_files({"ann/1.wav": make_recording(0)})
    return write_files


def prepare_ids(spkmi):
    spkmi("prepare_folder", "voices", "data")
    return [row[0] for row in read_fields(Path("data/utt2spk"))]


def get_error(spkmi):
    return spkmi.expect_error("prepare_folder", "voices", "data")


def test_audio_is_detected_by_content(spkmi, write_files):
    write_files(
        {
            "b/x.webm": make_recording(1, "webm"),
            "c/blob": make_recording(2, "m4a"),
            "d/x.dat": make_recording(3, "bare mp3"),
        }
    )
    write_files(
        {
            "e/take.1": make_recording(4),
            "e/take.2": make_recording(5),
            "e/photo.webp": b"RIFF\0\0\0\0WEBP",
            "e/me": b"\0\0\0\x18ftypheic",
        }
    )
    write_files({"ann/1.TextGrid": ("File type " * 500).encode("utf-16"), "README": b"voices"})
    assert prepare_ids(spkmi) == ["ann-1", "b-x", "c-blob", "d-x", "e-take.1", "e-take.2"]


@pytest.mark.parametrize(
    "files",
    [
        {"SA1.WAV": "sphere", "SA1.WAV.wav": "wav"},
        {"SA1.wav": "wav", "SA1.flac": "flac"},
        {"SA1.flac": "flac", "old/other name.aiff": "aiff"},
        {"SA1.flac": "flac", "SA1 (1).flac": "flac"},
        {"SA1.mp3": "mp3", "SA1 copy.mp3": "mp3"},
        {"SA1.wav": "wav", "SA1.mp3": "bare mp3", "SA1.wav.webm": "webm"},
    ],
)
def test_duplicate_recording_counts_once(spkmi, write_files, files):
    write_files({f"bob/{name}": make_recording(1, encoding) for name, encoding in files.items()})
    assert prepare_ids(spkmi) == ["ann-1", "bob-SA1"]
    assert ".mp3" not in Path("data/wav.scp").read_text() or "SA1.wav" not in files


def test_similar_recordings_all_count(spkmi, write_files):
    samples = synthesize_speech(1, RATE, take=0)
    samples[5] += 1
    write_files({"ann/2.wav": encode_audio(samples, "wav"), "ann/1.wav.wav": make_recording(1)})
    assert prepare_ids(spkmi) == ["ann-1", "ann-1.wav", "ann-2"]


def test_utterance_id_collision_is_rejected(spkmi, write_files):
    write_files({"ann/1.mp3": make_recording(2, "mp3")})
    assert "id ann-1" in get_error(spkmi)


def test_speaker_id_collision_is_rejected(spkmi, write_files):
    write_files({"a_b/1.wav": make_recording(1), "a b/2.wav": make_recording(2)})
    error = get_error(spkmi)
    assert all(text in error for text in ("voices/a b ", "voices/a_b ", "id a_b"))


@pytest.mark.parametrize(
    ("layout", "expected_sessions"),
    [
        ("ann/x{index}.wav", None),
        ("bob/wav/{index}.wav", None),
        ("bob/day {index}/more/x.wav", ["ann", "bob-day_1", "bob-day_2"]),
    ],
)
def test_subdirectories_become_sessions(spkmi, write_files, layout, expected_sessions):
    write_files({layout.format(index=index): make_recording(index) for index in (1, 2)})
    prepare_ids(spkmi)
    table = Path("data/utt2session")
    assert ([session for _, session in read_fields(table)] if table.exists() else None) == expected_sessions


@pytest.mark.parametrize("encodings", [("wav", "wav"), ("sphere", "flac"), ("bare mp3", "bare mp3")])
def test_recording_under_two_speakers_gives_warning(spkmi, write_files, encodings):
    copy = ID3V2 + make_recording(1, encodings[1]) + ID3V1 if "mp3" in encodings[1] else make_recording(1, encodings[1])
    write_files({"bob/x": make_recording(1, encodings[0]), "cy/y": copy})
    assert prepare_ids(spkmi) == ["ann-1", "bob-x", "cy-y"]
    assert all(text in spkmi.warnings for text in ("bob/x", "cy/y", "same recording"))


def test_silent_and_damaged_files_are_listed(spkmi, write_files):
    for name, data in (
        ("muted", encode_audio(np.zeros(RATE, np.int16), "wav")),
        ("empty", b""),
        ("cut", make_recording(1)[:999]),
    ):
        write_files({f"bob/{name}.wav": data, f"cy/{name}.wav": data})
    assert len(prepare_ids(spkmi)) == 7


def test_distinct_recordings_are_not_decoded(write_files, monkeypatch):
    encodings = ["wav", "flac", "sphere", "mp3"] * 2
    write_files({f"bob/{index}": make_recording(index + 1, encoding) for index, encoding in enumerate(encodings)})
    monkeypatch.setattr(duplicates, "read_audio", None)
    assert duplicates.find_identical_recordings(Path("voices").glob("*/*"), None) == []


@pytest.mark.parametrize("name", ["bob/x.ape", "bob/all.zip", "bob/x.unknown", "ann/2.raw"])
def test_unsupported_audio_is_rejected(spkmi, write_files, name):
    write_files({name: synthesize_speech(0.1).tobytes()})
    assert name in get_error(spkmi)


def test_directory_without_audio_gives_warning(spkmi, write_files):
    write_files({"bob/notes.lab": b"absent today", "ann/1.raw": bytes(99)})
    Path("voices/cy").mkdir()
    for _ in range(2):
        result = subprocess.run(["spkmi", "prepare_folder", "voices", "data"], capture_output=True, env=ENVIRONMENT)
        assert result.returncode == 0
        assert b"bob, cy" in result.stderr


def test_link_cycle_is_ignored(spkmi, write_files):
    write_files({"bob/1.wav": make_recording(1)})
    Path("voices/ann/up").symlink_to("..")
    assert prepare_ids(spkmi) == ["ann-1", "bob-1"]


def test_linked_speaker_directory_is_rejected(spkmi, write_files):
    Path("voices/al").symlink_to("ann")
    message = get_error(spkmi)
    assert "voices/al " in message and "voices/ann " in message


def test_broken_link_is_rejected(spkmi, write_files):
    Path("voices/cy").symlink_to("unmounted")
    assert "voices/cy " in get_error(spkmi)


def test_distinct_quiet_float_recordings_all_count(spkmi, write_files):
    for index in (1, 2):
        soundfile.write(f"voices/ann/quiet{index}.wav", synthesize_speech(1, RATE, take=index) * 1e-10, RATE, "FLOAT")
    assert prepare_ids(spkmi) == ["ann-1", "ann-quiet1", "ann-quiet2"]


def test_unlistable_directory_is_rejected(spkmi, write_files, monkeypatch):
    write_files({"bob/day/1.wav": make_recording(1)})
    scandir = os.scandir

    def scandir_with_error(path):  # root may list a directory whatever its mode
        if str(path).endswith("day"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_with_error)
    assert "bob/day " in get_error(spkmi)


def test_transcripts_are_written_to_text(spkmi, tmp_path):
    for take, name in enumerate(["a/one", "a/two", "b/three", "b/four"]):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / f"in/{name}.wav", synthesize_speech(0.5, take=take), 8000)
    (tmp_path / "in/a/one.lab").write_text("\ufeffHello\r\nthere\r\n", encoding="utf-8")
    (tmp_path / "in/a/two.TXT").write_text("0 4000 She had")
    (tmp_path / "in/b/b.trans.txt").write_text("three A LIST\n")
    (tmp_path / "in/b/four.txt").write_bytes(b"\xff\xfe\0")
    spkmi("prepare_folder", tmp_path / "in", tmp_path / "data")
    expected = [["a-one", "Hello", "there"], ["a-two", "She", "had"], ["b-four"], ["b-three", "A", "LIST"]]
    assert read_fields(tmp_path / "data/text") == expected
