import json
from collections import Counter

from support import read_fields


def test_evaluate_ratio_baseline_equals_separate_steps(spkmi, labelled, monkeypatch):
    monkeypatch.chdir(labelled)
    spkmi("search_ratio", "--iterations", 2, "train", "search", "searched")
    spkmi("evaluate_ratio", "--repeats", 2, "--num-gauss", 24, "train", "test", "searched", "evaluated")
    for name in ("train", "test"):
        spkmi("sample_frames", name, f"{name}_grid")
    spkmi("train_speaker_gmms", "--seed", 2, "--num-gauss", 24, "train_grid", "models")
    spkmi("identify", "models", "test_grid", "out")
    expected = Counter(name[:5] for name, speaker in read_fields(labelled / "out/utt2spk.hyp") if speaker != name[:5])
    actual = json.loads((labelled / "evaluated/errors.json").read_text())
    assert expected
    assert actual["errors"]["B+B"][1] == [expected[speaker] for speaker in actual["speakers"]]
