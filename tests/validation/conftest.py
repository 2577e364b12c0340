import pytest
from support import synthesize_speech, write_audio_directory, write_lines


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def make_normalized_features(spkmi):
    """A function that writes DATA_raw and DATA_norm from the data directory DATA, and returns the latter's name."""

    def run_steps(data, *make_feats_options):
        spkmi("make_feats", *make_feats_options, data, f"{data}_raw")
        spkmi("compute_vad", f"{data}_raw")
        spkmi("normalize_feats", f"{data}_raw", f"{data}_norm")
        return f"{data}_norm"

    return run_steps


@pytest.fixture
def make_scoring_command(tmp_path):
    """A function that returns the arguments to score `trials` of `data` against ./models."""

    def make_arguments(data, *trials, options=()):
        return "score_trials", *options, "models", data, write_lines(tmp_path / "pairs", trials), "result"

    return make_arguments


@pytest.fixture
def write_segment_directory(tmp_path):
    """A function that writes a data directory whose only utterance, t of speaker a, is a segment of `source`."""

    def write_tables(name, start, end, source="enroll/a.wav"):
        write_lines(tmp_path / name / "wav.scp", [f"r {source}"])
        write_lines(tmp_path / name / "segments", [f"t r {start} {end}"])
        write_lines(tmp_path / name / "utt2spk", ["t a"])
        return name

    return write_tables


@pytest.fixture
def enrolled(spkmi, tmp_path, make_normalized_features):
    """A directory with ubm/ and models/. Models a and b are each from the first half of a 4 s recording in enroll/."""
    data = write_audio_directory(
        tmp_path / "enroll", {name: synthesize_speech(4, voice=index) for index, name in enumerate("ab")}
    )
    write_lines(data / "segments", ["a-1 a 0 2", "b-1 b 0 2"])
    write_lines(data / "utt2spk", ["a-1 a", "b-1 b"])
    spkmi("train_ubm", "--num-gauss", 2, make_normalized_features("enroll"), "ubm")
    spkmi("adapt_map", "ubm", "enroll_norm", "models")
    return tmp_path
