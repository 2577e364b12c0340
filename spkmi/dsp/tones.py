"""Detection of beeps, dial tones, DTMF and sirens, whose spectra are more stationary or narrower than speech."""

from math import log2
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.dsp.time_series import find_runs, mask_long_runs
lazy from spkmi.kernels.compilation import as_kernel_input
lazy from spkmi.kernels.denoising import (
    allocate_tone_arrays,
    get_hann_plans,
    get_tone_buffers,
    mark_tones,
    measure_tones,
)

# Frames overlap by half, so each further one in a run adds 16 ms.
_WINDOW_SECONDS = 0.032
_FIRST_BIN = 2  # the lower bins contain any DC offset
# Below this frequency, a nasal murmur or a close vowel can consist of a single harmonic.
_HIGH_FREQUENCY_HZ = 600
# The kernel detects a sustained bin over three batches, so it locates the ends only to within one batch.
_SUSTAINED_FRAMES, _SUSTAINED_TOLERANCE_FRAMES = 46, 16


class Tones(NamedTuple):
    """The start and end sample of each tone, by whether it overlaps speech."""

    isolated: list[tuple[int, int]]
    with_speech: list[tuple[int, int]]


def find_tones(samples: Floats, sample_rate: int) -> Tones:
    window_size = 1 << round(log2(_WINDOW_SECONDS * sample_rate))
    hop = window_size // 2
    starts = np.arange(0, len(samples) - window_size + 1, hop)
    if len(starts) < 2:
        return Tones([], [])
    minima, measures = allocate_tone_arrays(len(starts), hop - _FIRST_BIN)
    buffers = get_tone_buffers(window_size, hop, hop - _FIRST_BIN)
    plans = get_hann_plans(window_size, _FIRST_BIN, 0.95)
    measure_tones(as_kernel_input(samples), starts, *plans, buffers, minima, measures)
    tone_mask, sustained_mask = np.zeros(len(starts), bool), np.zeros(len(starts), bool)
    if not mark_tones(measures, _HIGH_FREQUENCY_HZ * window_size / sample_rate - _FIRST_BIN, tone_mask, sustained_mask):
        return Tones([], [])
    # The ends of an isolated tone are more precise than those of its sustained bin.
    sustained_mask &= ~mask_long_runs(tone_mask, _SUSTAINED_FRAMES)
    masks = (
        tone_mask,
        mask_long_runs(sustained_mask, 1, _SUSTAINED_FRAMES + _SUSTAINED_TOLERANCE_FRAMES, _SUSTAINED_TOLERANCE_FRAMES),
    )
    return Tones(*([(start * hop, (end + 1) * hop) for start, end in find_runs(mask)] for mask in masks))
