from pathlib import Path

import pytest
from support import read_fields, write_lines


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """./data, in which each of the speakers a, b and c has three utterances."""
    monkeypatch.chdir(tmp_path)
    write_lines(Path("data/utt2spk"), (f"{speaker}-{index} {speaker}" for speaker in "abc" for index in range(3)))


def read_utterances(directory, table="utt2spk"):
    return [utterance for utterance, _ in read_fields(Path(directory, table))]


def test_subset_and_rest_partition_data(spkmi):
    spkmi("subset_data", "--num-speakers", 2, "--per-speaker", 2, "--rest", "rest", "data", "subset")
    assert len(read_utterances("subset")) == 4
    assert sorted(read_utterances("subset") + read_utterances("rest")) == read_utterances("data")


def test_swapping_subset_and_rest_rewrites_both(spkmi):
    spkmi("subset_data", "--num-speakers", 1, "--rest", "second", "data", "first")
    expected = read_utterances("second"), read_utterances("first")
    spkmi("subset_data", "--num-speakers", 1, "--rest", "first", "data", "second")
    assert (read_utterances("first"), read_utterances("second")) == expected


def test_utterance_list_splits_no_speech_table(spkmi):
    write_lines(Path("data/no_speech"), ["a-8 a", "a-9 a"])
    spkmi("subset_data", "--utterances", write_lines(Path("list"), ["a-0", "a-9"]), "--rest", "rest", "data", "subset")
    assert read_utterances("subset", "no_speech") == ["a-9"]
    assert read_utterances("rest", "no_speech") == ["a-8"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--num-speakers", 4], "--num-speakers"), (["--rest", "subset"], "--rest"), (["--speakers", "list"], "typo")],
)
def test_invalid_selection_is_rejected(spkmi, options, expected):
    write_lines(Path("list"), ["a", "typo"])
    assert expected in spkmi.expect_error("subset_data", *options, "data", "subset")
