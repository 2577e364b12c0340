import pytest
from support import write_lines

from spkmi.errors import InputError
from spkmi.io.trials import read_trials
from spkmi.protocols.pair_lists import resolve_pairs
from spkmi.storage.data_directory import DataDir


@pytest.fixture
def data(tmp_path):
    paths = {"u1": "id1/aB/1.m4a", "u2": "id1/Ab/1.m4a", "u3": "id2/c/1.m4a", "id2-c-2": "elsewhere/2.m4a"}
    write_lines(tmp_path / "wav.scp", (f"{utterance} {tmp_path}/{path}" for utterance, path in paths.items()))
    write_lines(tmp_path / "utt2spk", (f"{utterance} speaker" for utterance in paths))
    return DataDir.open(tmp_path)


def test_pair_list_resolves_ids_and_audio_paths(data):
    lines = ["1 id1/aB/1.wav id1/Ab/1.wav", "0 u1 c\\1.wav", "0 u2 id2/c/2.wav"]
    pairs, _ = resolve_pairs(read_trials(write_lines(data.path / "pairs", lines)), data, data)
    assert pairs == [("u1", "u2", True), ("u1", "u3", False), ("u2", "id2-c-2", False)]


@pytest.mark.parametrize("name", ["1.wav", "id3/c/1.wav", "id3/u1.wav"])
def test_pair_list_rejects_ambiguous_or_partial_path(data, name):
    trials = read_trials(write_lines(data.path / "pairs", ["1 u1 u2", f"0 u1 {name}"]))
    with pytest.raises(InputError, match=name):
        resolve_pairs(trials, data, data)
