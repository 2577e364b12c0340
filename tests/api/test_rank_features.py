import json
import pickle

import numpy as np
import pytest
from labeled_recordings import concatenate_recordings, make_recordings
from support import read_fields, write_feature_directory

import spkmi as api


def test_rank_features_matches_command(spkmi, tmp_path, rng):
    labels = np.repeat(list("abc"), 30_000)
    frames = (rng.normal(size=(90_000, 4)) + np.outer(labels == "a", [0.2, 1, 0, 0.5])).astype(np.float32)
    spkmi(
        "rank_features",
        write_feature_directory(tmp_path, {name: frames[labels == name] for name in "abc"}),
        tmp_path / "out",
    )
    expected = json.loads((tmp_path / "out/information.json").read_text())
    for values in (frames, 1e12 + frames.astype(float) * [1e30, 1e3, 1e3, 1e3]):
        ranking = api.rank_features(values, labels)
        assert [[str(column)] for column in ranking.order] == read_fields(tmp_path / "out/ranking")
        np.testing.assert_allclose(ranking.relevance, expected["relevance"], atol=1e-5)


@pytest.mark.parametrize(
    ("values", "labels"),
    [([[1], [np.nan]], [0, 1]), ([[1], [2]], [0, 0]), ([1, 2], [0, 1]), ([[1], [2]], [0]), ([["a"]], [0])],
)
def test_rank_features_rejects_invalid_arrays(values, labels):
    with pytest.raises(api.InputError):
        api.rank_features(values, labels)


def test_ranking_keeps_names_through_pickle(rng):
    table, speakers, _ = concatenate_recordings(*make_recordings(rng))
    ranking = pickle.loads(pickle.dumps(api.rank_features(table, speakers, "relevance")))
    assert len(ranking) == 4 and ranking.to_frame().index[-1] == "a"


def test_conditional_ranking_matches_command(spkmi, tmp_path, rng):
    data, ubm, recordings = tmp_path / "data", tmp_path / "ubm", make_recordings(rng)
    api.write_features(data, *recordings)
    spkmi("train_ubm", "--num-gauss", 1, data, ubm)
    spkmi("rank_features", "--criterion", "conditional", "--ubm", ubm, data, tmp_path / "ranking")
    ranking = api.conditional_ranking(*recordings, ubm=api.Gmm.load(ubm))
    expected = read_fields(tmp_path / "ranking/conditional.tsv")[1:]
    assert ranking.names == [name for _, name, _ in expected] and ranking.names[0] == "<b>"
    np.testing.assert_allclose(ranking.bits_so_far, [float(bits) for *_, bits in expected], atol=1e-4)


def test_conditional_ranking_accepts_label_for_each_row(rng):
    assert api.conditional_ranking(*concatenate_recordings(*make_recordings(rng))).names[0] == "<b>"
