"""Selection frequencies over splits of the speakers."""

import numpy as np
import pytest
from support import read_fields, write_feature_directory

import spkmi as api
from spkmi.pipeline import rank_features


def make_vectors(rng, speaker_count, dim):
    """Return vectors and their speakers. Only the last two columns depend on the speaker."""
    speakers = np.arange(speaker_count).repeat(10)
    vectors = rng.normal(size=(len(speakers), dim))
    vectors[:, -2:] += rng.normal(0, 2, (speaker_count, 2))[speakers]
    return vectors, speakers


@pytest.mark.parametrize(("speaker_count", "max_candidate_count"), [(20, 128), (70, 16)])
def test_only_informative_features_are_frequent(rng, monkeypatch, speaker_count, max_candidate_count):
    monkeypatch.setattr(rank_features, "MAX_CANDIDATE_COUNT", max_candidate_count)
    ranking = api.conditional_ranking(*make_vectors(rng, speaker_count, 24))
    assert sorted(ranking.order[:2]) == [22, 23]
    assert ranking.frequency[:2].min() > 0.95
    assert ranking.frequency[2:5].mean() < 0.25


def test_shuffled_labels_give_chance_frequency(rng):
    vectors, speakers = make_vectors(rng, 20, 24)
    frequencies = [api.conditional_ranking(vectors, rng.permutation(speakers)).frequency[:5] for _ in range(8)]
    assert np.mean(frequencies) < 1.5 * 5 / 24


def test_frequency_is_unknown_for_three_speakers(rng):
    assert np.isnan(api.conditional_ranking(*make_vectors(rng, 3, 4)).frequency).all()


def test_rank_features_reports_frequencies(spkmi, rng, tmp_path):
    vectors, speakers = make_vectors(rng, 40, 12)
    matrices = {f"s{speaker:02}-0": vectors[speakers == speaker] for speaker in range(40)}
    data = write_feature_directory(tmp_path / "data", matrices)
    for criterion in ("relevance", "random"):
        summary = spkmi("rank_features", "--criterion", criterion, data, tmp_path / criterion)
        header, *rows = read_fields(tmp_path / criterion / "stability.tsv")
        frequencies = {name: float(frequency) for _, name, frequency, _ in rows}
        assert header[2:] == ["top_5", "top_6"]
        assert f"{rows[0][1]} ({float(rows[0][2]):.0%})" in summary
        assert (frequencies["x10"] == frequencies["x11"] == 1) == (criterion == "relevance")
