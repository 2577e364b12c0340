import pytest
from support import read_fields, read_lines, synthesize_speech, write_audio_directory, write_lines

from spkmi.reports.front_end_search import add_search_section
from spkmi.reports.html import Page
from spkmi.storage.front_end_search import read_front_end_search


def write_background(path, speaker_count=4, take_count=2, seconds=2, *, shuffled=False):
    """Write a data directory without sessions. With `shuffled`, each take of a speaker has another voice."""
    recordings = {
        f"s{speaker}-{take}": synthesize_speech(seconds, 8000, (speaker + shuffled * 3 * take) % speaker_count, take)
        for speaker in range(speaker_count)
        for take in range(take_count)
    }
    return write_audio_directory(path, recordings)


def run_search(spkmi, data, *options):
    spkmi("search_front_end", *options, data, data / "search")
    return read_front_end_search(data / "search")


def test_search_replaces_uninformative_setting_and_keeps_others(spkmi, tmp_path):
    """One cepstrum cannot separate the voices. 12 is the only larger count that 16 filters allow."""
    data = write_background(tmp_path / "data", 8, seconds=4)
    write_lines(data / "utt2session", (f"{key} {key}" for key, _ in read_fields(data / "utt2spk")))
    config = write_lines(tmp_path / "conf", ["--num-ceps=1", "--num-filters=16", "--low-freq=400", "--fft-size=160"])
    search = run_search(spkmi, data, "--config", config, "--normalization", "cmn", "--channel", 0)
    initial, selected = search.candidates[0], search.candidates[search.selected_index]
    assert (initial["deviations"], initial["filter_scale"], initial["frame_length"]) == (2, "linear", 20)
    assert {row["num_ceps"] for row in search.candidates} == {1, 12}
    assert {row["frame_length"] for row in search.candidates} == {14, 20, 28}
    assert {row["preemphasis"] for row in search.candidates} == {0, 0.95}
    assert selected["num_ceps"] == 12 and selected["min_cllr"] < initial["min_cllr"]
    assert "cross-session" in search.sample_description
    assert len(read_lines(data / "search/candidates.tsv")) == len(search.candidates) + 1

    expected_lines = {"--low-freq=400.0", "--high-freq=3400.0", "--num-ceps=12", "--normalization=cmn", "--channel=0"}
    assert expected_lines < set(read_lines(data / "search/front_end.conf"))
    assert " 39 features" in spkmi("make_feats", "--config", search.config_path, data, tmp_path / "features")


def test_objective_is_near_one_bit_with_shuffled_speakers(spkmi, tmp_path):
    actual, shuffled = (
        run_search(spkmi, write_background(tmp_path / str(shuffled), 12, seconds=3, shuffled=shuffled))
        for shuffled in (False, True)
    )
    assert actual.candidates[actual.selected_index]["min_cllr"] < 0.6
    assert shuffled.candidates[shuffled.selected_index]["min_cllr"] > 0.7


def test_result_does_not_depend_on_job_count(spkmi, tmp_path):
    data = write_background(tmp_path / "data", 6)
    first, second = (run_search(spkmi, data, "--random-channel", "--overwrite", "--nj", count) for count in (1, 3))
    assert first == second
    assert "--random-channel=true" in first.config_lines


@pytest.mark.parametrize(("take_count", "seconds"), [(1, 3), (8, 1)])
def test_speakers_without_sessions_are_searched_within_session(spkmi, tmp_path, take_count, seconds):
    search = run_search(spkmi, write_background(tmp_path / "data", 4, take_count, seconds))
    assert " 4 background speakers" in search.sample_description
    assert "cross-session" not in search.sample_description


def test_too_few_usable_speakers_skip_search_and_remove_config(spkmi, tmp_path):
    data = write_background(tmp_path / "data")
    assert not run_search(spkmi, data).skip_reason
    for path in data.glob("s0-*.wav"):
        path.write_bytes(path.read_bytes()[:999])
    assert "s0-0" in spkmi.expect_error("search_front_end", data, data / "search")
    search = run_search(spkmi, data, "--skip-bad")
    assert "4" in search.skip_reason and "3" in search.skip_reason
    assert not (data / "search/front_end.conf").exists()
    page = Page("", "")
    add_search_section(page, search)
    assert search.skip_reason in page.to_html()
