"""Matching of paths to ids. The tests of convert_alignment cover label files."""

import time
from pathlib import Path

import pytest

from spkmi.errors import InputError
from spkmi.protocols.path_matching import match_files
from spkmi.storage.data_directory import Recording, Segment

ROOT = Path("/features")


def match_relative_paths(ids, paths):
    matches = match_files(ROOT, [ROOT / path for path in paths], dict.fromkeys(ids, "speaker"))
    return {name: str(path.relative_to(ROOT)) for name, path in matches.items()}


@pytest.mark.parametrize(
    ("utterance", "path"),
    [
        ("one", "ann/day/one.npy"),
        ("one", "one.wav.npy"),
        ("one", "one.mfcc.npy"),
        ("v1.2", "v1.2.npy"),
        ("ann/day/one.wav", "ann/day/one.wav.npy"),
        ("ann-wav-one", "ann/wav/one.npy"),
        ("ann-one", "ann/wav/one.npy"),
        ("Ann_Lee-day_1-one", "Ann-Lee/day 1/one.csv"),
        ("ann_one", "train/ANN/ONE.npy"),
        ("features-one", "one.npy"),
    ],
)
def test_path_matches_id_spelling(utterance, path):
    assert match_relative_paths([utterance], [path]) == {utterance: path}


def test_numeric_suffix_is_part_of_name():
    assert match_relative_paths(["take"], ["take.2.npy"]) == {}


def test_exact_spelling_distinguishes_similar_ids():
    expected = {"a-x": "a/x.npy", "A-x": "A/x.npy", "1_2-y": "1_2/y.npy", "1-2_y": "1/2_y.npy"}
    assert match_relative_paths(expected, expected.values()) == expected


def test_complete_path_outranks_file_name():
    assert match_relative_paths(["one"], ["old/one.npy", "one.npy"]) == {"one": "one.npy"}


def test_tied_files_are_rejected():
    with pytest.raises(InputError, match=r"a/one\.npy .*b/one\.npy"):
        match_relative_paths(["one"], ["a/one.npy", "b/one.npy"])


@pytest.mark.parametrize("speaker_format", ["s{}", "speaker{}"])
def test_unmatched_files_with_one_name_take_linear_time(speaker_format):
    def measure_seconds(count):
        recordings = [Recording(f"u{n}", f"/audio/s{n}/one.wav", [Segment(f"u{n}")]) for n in range(count)]
        utt2spk = {f"u{n}": speaker_format.format(n) for n in range(count)}
        paths = [ROOT / "s0/one.TextGrid", *(ROOT / f"other{n}/one.TextGrid" for n in range(count))]
        start = time.process_time()
        assert match_files(ROOT, paths, utt2spk, recordings) == {"u0": paths[0]}
        return time.process_time() - start

    assert measure_seconds(4000) < 30 * measure_seconds(400)
