import numpy as np
import pandas as pd
from labeled_recordings import concatenate_recordings, make_recordings

import spkmi as api


def test_speaker_information_matches_command(spkmi, tmp_path, rng):
    frames, speakers, sessions = make_recordings(rng)
    api.write_features(tmp_path / "data", frames, speakers, sessions)
    spkmi("measure_information", tmp_path / "data", tmp_path / "bits")
    actual = api.speaker_information(frames, dict(reversed(speakers.items())), sessions)
    expected = pd.read_csv(tmp_path / "bits/features.tsv", sep="\t", index_col="name")
    pd.testing.assert_frame_equal(actual.to_frame(), expected, atol=0.01)


def test_group_without_speaker_column_has_no_information(rng):
    result = api.speaker_information(*make_recordings(rng), groups={"a": "x", "c": "x"})
    assert result.groups.names == ["x", "all"] and result.groups.bits[0] < 0.04 < 0.3 < result.bits[1]


def test_result_escapes_names_only_in_html(rng):
    result = api.speaker_information(*make_recordings(rng))
    assert "&lt;b&gt;" in result._repr_html_() and "<b>" in repr(result)


def test_sample_frames_pools_matrix_rows(rng):
    arguments = concatenate_recordings(*make_recordings(rng))
    single, pooled = (api.speaker_information(*arguments, sample_frames=count) for count in (None, 100))
    assert 0.03 < single.bits[1] < pooled.bits[1] - 0.2 and max(single.bits[2], pooled.bits[2]) < 0.04


def test_result_without_sessions_notes_channel(rng):
    table, speakers, _ = concatenate_recordings(*make_recordings(rng))
    assert api.speaker_information(table, speakers).to_frame()["note"].iloc[0] == "includes the channel"


def test_undefined_values_are_left_out_of_means(rng):
    frames, speakers, sessions = make_recordings(rng)
    masked = {key: np.where(rng.random(values.shape) < 0.3, np.nan, values) for key, values in frames.items()}
    bits = api.speaker_information(masked, speakers, sessions).bits
    assert bits[2] < 0.04 < 0.3 < bits[1]
