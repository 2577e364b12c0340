"""Recordings with speaker and session labels, for the tests of the public API."""

import numpy as np
import pandas as pd

FRAMES_PER_RECORDING = 120


def make_recordings(rng):
    """Return frames, speakers and sessions by utterance. Column "<b>" depends on the speaker, "c" on the session."""
    frames, speakers, sessions = {}, {}, {}
    for speaker, speaker_offset in enumerate(rng.normal(size=16)):
        for session, session_offset in enumerate(rng.normal(0, 2, 3)):
            for utterance in (f"s{speaker:02}-{session}{index}" for index in range(2)):
                values = rng.normal([0, speaker_offset, session_offset], size=(FRAMES_PER_RECORDING, 3))
                frames[utterance] = pd.DataFrame(values, columns=["a", "<b>", "c"])
                speakers[utterance], sessions[utterance] = utterance[:3], utterance[:-1]
    return frames, speakers, sessions


def concatenate_recordings(frames, speakers, sessions):
    """Return `frames` as one DataFrame, with the label in `speakers` and in `sessions` of each row."""
    row_labels = (np.repeat(list(labels.values()), FRAMES_PER_RECORDING) for labels in (speakers, sessions))
    return pd.concat(frames.values()), *row_labels
