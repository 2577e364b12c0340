import shutil
from types import SimpleNamespace

from support import synthesize_speech, write_audio_directory, write_lines


def test_check_room_rejects_insufficient_free_space(spkmi, tmp_path, monkeypatch):
    # 48 s of audio, and two speakers to enrol.
    for name, voices, takes in (("background", range(6), (0, 1)), ("enroll", (6, 7), (0,)), ("test", (6, 7), (1,))):
        write_audio_directory(
            tmp_path / name,
            {f"v{voice}-{take}": synthesize_speech(3, 8000, voice, take) for voice in voices for take in takes},
        )
    spkmi("check_room", tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1e7))
    assert "--check-room false" in spkmi.expect_error("check_room", tmp_path)
    spkmi("check_room", "--best", "false", tmp_path)
    write_lines(tmp_path / "test/trials", ["v6 v6-1 target"] * 1000)
    spkmi("check_room", "--best", "false", "--repeats", 1, tmp_path)
    spkmi.expect_error("check_room", "--best", "false", "--repeats", 3, tmp_path)
    spkmi("check_room", "--best", "false", "--searched", "false", "--repeats", 3, tmp_path)
