import numpy as np
import pytest

from spkmi.frontend.cepstra import PHONE_MFCC
from spkmi.phonetic.frame_classes import compute_membership, estimate_membership


def test_compute_membership_separates_classes_edges_and_pauses():
    # In ms: class 0 at 20-60, class 1 at 60-100, a closure, class 0 at 130-160, a pause, and class 1 at 400-415.
    spans = np.array([[20, 60, 0], [60, 100, 1], [130, 160, 0], [400, 415, 1]]) * [16, 16, 1]
    membership = compute_membership(spans, 44, 2, PHONE_MFCC)
    actual = "".join("01e"[row.argmax()] if row.any() else "." for row in membership)
    assert actual == ".e000e111eeee00" + "." * 24 + "ee..."
    assert set(membership.sum(axis=1)) == {0, 1}


def test_compute_membership_is_zero_without_phones():
    assert not compute_membership(np.zeros((0, 3), int), 9, 2, PHONE_MFCC).any()


@pytest.mark.parametrize("scale", [1, 0.2])
def test_estimate_membership_includes_closure_and_ignores_click(scale):
    speech_probabilities = np.repeat([0.01, 0.9, 0.01, 0.9, 0.01, 0.9, 0.01], [30, 2, 30, 30, 4, 30, 30]) * scale
    membership = estimate_membership(np.outer(speech_probabilities, [0.25, 0.75]), 15)
    assert np.flatnonzero(membership.any(axis=1)).tolist() == list(range(62, 126))
    assert membership[62:126] == pytest.approx(np.tile([0.25, 0.75], (64, 1)))
