import sys

import pytest
from support import read_lines, run_checked, synthesize_speech, write_audio_directory, write_lines

from spkmi.runtime.output import Output
from spkmi.storage.data_directory import DataDir


@pytest.mark.parametrize(
    ("utterances", "silent_utterances", "expected"),
    [
        (None, [], ["a0", "b0", "c0"]),
        (["a1", "a2"], ["b1"], ["a0", "b0", "b1", "c0"]),
        (["a1", "a2"], [], ["a0"]),
        (["a1", "b1"], [], ["b0"]),
        (["a2"], [], []),
    ],
)
def test_copy_inherits_no_speech_of_complete_speakers(tmp_path, utterances, silent_utterances, expected):
    write_lines(tmp_path / "utt2spk", ["a1 a", "a2 a", "b1 b"])
    write_lines(tmp_path / "no_speech", ["a0 a", "b0 b", "c0 c"])
    output = Output(tmp_path / "subset", "copy", {})
    output.make(lambda: DataDir.open(tmp_path).copy_to(output, utterances, silent_utterances) or "copied")
    assert list(DataDir.open(tmp_path / "subset").read_no_speech()) == expected


def test_derived_directories_inherit_frame_shift(spkmi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = write_audio_directory(tmp_path / "data", {"a": synthesize_speech(), "b": synthesize_speech(voice=1)})
    for shift in (10, 15):
        spkmi("make_feats", "--frame-shift", shift, data, data)
    spkmi("compute_vad", data)
    spkmi("normalize_feats", data, "norm")
    spkmi("select_feats", "--columns", "0-3", "norm", "selected")
    spkmi("subset_data", "--num-speakers", 1, "selected", "subset")
    spkmi("import_feats", "scp:subset/feats.scp", "subset", "imported")
    assert read_lines(tmp_path / "imported/frame_shift") == ["0.015"]


def test_import_does_not_load_numpy():
    # A recipe runs check_stage, which imports this module, for each earlier stage.
    run_checked(sys.executable, "-c", "import sys, spkmi.storage.data_directory; assert 'numpy' not in sys.modules")


def test_rttm_as_segments_is_named(spkmi, tmp_path):
    write_lines(tmp_path / "utt2spk", ["a-1 a"])
    write_lines(tmp_path / "segments", [f"SPEAKER meeting 1 {start} 1.0 <NA> <NA> a <NA> <NA>" for start in (0, 1)])
    assert "RTTM" in spkmi.expect_error("make_feats", tmp_path, tmp_path / "features")
