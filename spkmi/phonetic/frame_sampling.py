"""Frame sampling that gives the phone classes a requested ratio.

Candidate frames start every 0.25 ms. Only their positions are stored, and features are computed for the sampled ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.frontend.cepstra import CepstralExtractor, concatenate_utterances

DENSE_SHIFT_SECONDS = 0.00025


class SampledFrames(NamedTuple):
    """Frames in time order."""

    starts: Ints  # offsets into the unit's samples
    class_indices: Ints


@dataclass(frozen=True, eq=False)
class FramePositions:
    """Runs of frame starts that are `step` samples apart: one run for each phone, sorted by class and then by time."""

    run_starts: Ints
    run_lengths: Ints
    run_classes: Ints
    step: int
    class_count: int

    @cached_property
    def frame_counts(self) -> Ints:
        """The number of positions of each class."""
        return np.bincount(self.run_classes, self.run_lengths, self.class_count).astype(int)

    def sample_frames(self, requested_counts: Ints, phases: Floats) -> SampledFrames:
        """Take `requested_counts` evenly spaced frames of each class, with repetition if it has too few positions.

        `phases`, in [0, 1), shift each class's frames by that fraction of their spacing. Both have shape (classes,).
        """
        classes = np.repeat(np.arange(self.class_count), requested_counts)
        ranks = np.arange(len(classes)) - (np.cumsum(requested_counts) - requested_counts)[classes]
        available_counts = self.frame_counts[classes]
        positions = (ranks + phases[classes]) * available_counts / requested_counts[classes]
        indices = np.minimum(positions.astype(int), available_counts - 1)
        indices += (np.cumsum(self.frame_counts) - self.frame_counts)[classes]
        run_ends = np.cumsum(self.run_lengths)
        runs = np.searchsorted(run_ends, indices, side="right")
        starts = self.run_starts[runs] + (indices - (run_ends - self.run_lengths)[runs]) * self.step
        order = np.argsort(starts, kind="stable")
        return SampledFrames(starts[order], classes[order])


class Sentence(NamedTuple):
    """The denoised samples and phone labels of one utterance."""

    name: str
    samples: Floats
    spans: Ints  # (phones, 3): start sample, end sample and class index of each phone that has a class
    original_samples: Floats | None = None  # set if denoising changed the samples


@dataclass(frozen=True, eq=False)
class SamplingUnit:
    """The speech to which a ratio applies: one held-out sentence, or the pooled training sentences of a speaker."""

    name: str
    speaker: str
    sentence_offsets: dict[str, int]  # into `samples`
    samples: Floats | Ints
    grid: FramePositions  # at the front end's frame shift
    dense: FramePositions  # at about DENSE_SHIFT_SECONDS
    original_samples: dict[str, Floats]  # of the sentences that denoising changed

    @classmethod
    def from_sentences(
        cls, name: str, speaker: str, sentences: Sequence[Sentence], class_count: int, front_end: CepstralExtractor
    ) -> SamplingUnit:
        """Concatenate `sentences`, and index the frames of `front_end` that lie inside their phones."""
        samples, offsets = concatenate_utterances([sentence.samples for sentence in sentences])
        spans = np.concatenate([sentence.spans for sentence in sentences])
        order = np.argsort(spans[:, 2], kind="stable")
        starts, ends, classes = spans[order].T
        span_offsets = np.repeat(offsets, [len(sentence.spans) for sentence in sentences])[order]

        def find_positions(step: int) -> FramePositions:
            # A frame belongs to a class only if its entire window lies inside one phone.
            first, last = -(-starts // step), (ends - front_end.window_samples) // step
            run_lengths = np.maximum(last - first + 1, 0)
            return FramePositions(span_offsets + first * step, run_lengths, classes, step, class_count)

        # The dense step divides the frame shift, so that every grid frame is also a dense frame.
        shift, max_step = front_end.shift_samples, max(1, round(DENSE_SHIFT_SECONDS * front_end.sample_rate))
        dense_step = max(step for step in range(1, max_step + 1) if shift % step == 0)
        # Lossless for 16-bit audio such as TIMIT, which then takes half the memory.
        int16_samples = samples.clip(-32768, 32767).astype(np.int16)
        return cls(
            name,
            speaker,
            {sentence.name: int(offset) for sentence, offset in zip(sentences, offsets, strict=True)},
            int16_samples if np.array_equal(int16_samples, samples) else samples,
            find_positions(shift),
            find_positions(dense_step),
            {item.name: item.original_samples for item in sentences if item.original_samples is not None},
        )

    @property
    def frame_count(self) -> int:
        """The number of grid frames that have a class. Sampling at any ratio returns this many."""
        return int(self.grid.frame_counts.sum())

    def sample_frames(self, ratio: Floats | None, rng: np.random.Generator) -> SampledFrames:
        """Sample frames in the class proportions `ratio`, shape (classes,). Return the grid if `ratio` is None."""
        if ratio is None:
            return self.grid.sample_frames(self.grid.frame_counts, np.full(self.grid.class_count, 0.5))
        requested_counts = apportion_counts(ratio, self.frame_count, self.dense.frame_counts)
        return self.dense.sample_frames(requested_counts, rng.random(len(ratio)))

    def split_sentence_samples(self) -> dict[str, Floats]:
        """Return the float32 samples of each sentence, by utterance id."""
        parts = np.split(self.samples.astype(np.float32, copy=False), list(self.sentence_offsets.values())[1:])
        return dict(zip(self.sentence_offsets, parts, strict=True))


def apportion_counts(ratio: Floats, total: int, available_counts: Ints) -> Ints:
    """Return the integer counts nearest to `ratio` that sum to `total`, by the largest remainder method.

    The proportion of a class whose entry in `available_counts` is 0 is redistributed to the other classes.
    """
    proportions = np.where(available_counts > 0, ratio, 0)
    if not proportions.any():
        proportions = available_counts.astype(float)
    quotas = total * proportions / proportions.sum() if total else np.zeros(len(ratio))
    counts = quotas.astype(int)
    counts[np.argsort(counts - quotas, kind="stable")[: total - counts.sum()]] += 1
    return counts
