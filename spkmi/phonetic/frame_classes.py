"""The class membership of each frame of an utterance, from phone labels or predicted from the audio.

The classes are the phone classes followed by "edges": the speech that the baseline omits, such as closures, affricates
and frames that span two phones. A membership matrix has shape (frames, classes), and its rows are 0 in a pause.
"""

import numpy as np
lazy from scipy.ndimage import uniform_filter1d

from spkmi.arrays import Floats, Ints
from spkmi.frontend.extractor import FeatureExtractor

EDGE_CLASS = "edges"
# A shorter gap between phones that have a class is a closure or an affricate.
_MIN_PAUSE_SECONDS = 0.15


def count_min_pause_frames(front_end: FeatureExtractor) -> int:
    """Return the length of the shortest pause in frames of `front_end`."""
    return max(1, round(_MIN_PAUSE_SECONDS * front_end.sample_rate / front_end.shift_samples))


def compute_membership(spans: Ints, frame_count: int, class_count: int, front_end: FeatureExtractor) -> Floats:
    """Return the one-hot membership, shape (`frame_count`, `class_count` + 1), of the frames of `front_end`.

    `spans` has shape (phones, 3): the start sample, end sample and class index of each phone, in time order.
    """
    membership, one_hot = np.zeros((frame_count, class_count + 1), np.float32), np.eye(class_count + 1)
    shift, window = front_end.shift_samples, front_end.window_samples

    def slice_frames(min_start: int, end: int) -> slice:
        """Select the frames whose first sample is in [`min_start`, `end`)."""
        return slice(max(-(-min_start // shift), 0), max(-(-end // shift), 0))

    previous_ends = [-np.inf, *spans[:, 1].tolist()]
    for (start, end, class_index), previous_end in zip(spans.tolist(), previous_ends, strict=False):
        is_after_pause = start - previous_end >= _MIN_PAUSE_SECONDS * front_end.sample_rate
        speech_start = start if is_after_pause else int(previous_end)
        # A frame is speech if its centre is, and has a phone's class if its entire window is inside that phone.
        membership[slice_frames(speech_start - window // 2, end - window // 2)] = one_hot[-1]
        membership[slice_frames(start, end - window + 1)] = one_hot[class_index]
    return membership


def estimate_membership(class_probabilities: Floats, min_pause_frames: int) -> Floats:
    """Normalise `class_probabilities`, shape (frames, classes), in speech and set them to 0 in pauses.

    A row's sum is the frame's probability of speech, which is smoothed over `min_pause_frames`. A small weight on
    pauses would lower the error rate, but only by recognising the recording environment.
    """
    speech_probabilities = class_probabilities.sum(axis=1)
    smoothed = uniform_filter1d(speech_probabilities, min_pause_frames, mode="nearest")
    # The threshold is relative to the peak, so that an atypical voice is not classified entirely as pause.
    is_speech = smoothed > smoothed.max() / 2
    return class_probabilities * (is_speech / np.maximum(speech_probabilities, 1e-30))[:, None].astype(np.float32)
