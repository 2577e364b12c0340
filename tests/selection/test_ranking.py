import numpy as np
import pytest

import spkmi
from spkmi.selection.ranking import CRITERIA, Criterion, RankingInputs, apply_criterion, rank_backward, rank_forward

INPUTS = RankingInputs(
    relevance=np.array([0.9, 0.8, 0.5, 0.45]),
    redundancy=np.array([[9, 0.7, 0.9, 0.1], [0.7, 9, 0, 0], [0.9, 0, 9, 0.2], [0.1, 0, 0.2, 9]]),
)


def test_rank_backward_matches_worked_example():
    # The scores (.33 .57 .13 .35) drop 2, then (.5 .45 .4) drop 3, then (.2 .1) drop 1.
    assert rank_backward(INPUTS) == [0, 1, 3, 2]


def test_rank_forward_matches_worked_example():
    # After 0, the scores (.1 −.4 .35) add 3, then (.45 −.05) add 1.
    assert rank_forward(INPUTS) == [0, 3, 1, 2]


@pytest.mark.parametrize("name", CRITERIA)
def test_criterion_returns_permutation_with_constant_column_last(name):
    inputs = RankingInputs(np.pad(INPUTS.relevance, (1, 0)), np.pad(INPUTS.redundancy, (1, 0)))
    order = apply_criterion(name, inputs)
    assert sorted(order) == [0, 1, 2, 3, 4] and order[-1] == 0


def test_api_accepts_new_table_entry(monkeypatch, rng):
    monkeypatch.setitem(CRITERIA, "reversed", Criterion(lambda inputs: [2, 1, 0], "a control"))
    ranking = spkmi.rank_features(rng.normal(size=(100, 3)), np.arange(100) % 2, "reversed")
    assert ranking.order.tolist() == [2, 1, 0]
