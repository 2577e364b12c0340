"""The chain from audio to features: resampling, denoising, augmentation, extraction, VAD and normalisation.

`extract_features` is its only implementation. Short utterances pass through each stage in batches. Audio longer than
`_MAX_IN_MEMORY_SECONDS` passes through in blocks, with the intermediate results in temporary files.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.dsp.augmentation import Augmentation
from spkmi.frontend.extractor import ENERGY_COLUMN, FeatureExtractor, count_frames, is_dc_sensitive
from spkmi.frontend.feature_spec import FeatureSpec, FeatureTransform
from spkmi.frontend.normalization import NORMALIZATION_METHODS, normalize_batch
from spkmi.frontend.vad import VadOptions, detect_speech
from spkmi.io.audio import Audio, AudioSource
from spkmi.io.spool import Rows, Spool, filter_blocks, iter_row_blocks
from spkmi.runtime.batches import iter_batches
from spkmi.storage.audio_cache import augment_cached, denoise_cached

_MAX_IN_MEMORY_SECONDS = 600
_BLOCK_SECONDS = 120
_ANALYSIS_SEGMENT_SECONDS = 3
FRAMES_PER_BLOCK = 1 << 15
_MAX_NORMALIZED_VALUES = 1 << 22
# A batch keeps each stage's code in the CPU caches, and spreads its call overhead.
_SAMPLES_PER_BATCH = 1 << 21
_FRAMES_PER_VAD_BATCH = 1 << 15
_NO_AUGMENTATION = Augmentation()


class Waveform:
    """The audio of one utterance. It caches its denoised samples, which several front ends may share.

    `name` seeds the augmentation. With `denoise` false, the audio is only resampled.
    """

    def __init__(self, audio: AudioSource, name: str = "", *, denoise: bool = True) -> None:
        self.audio, self.name = audio, name
        self.is_long = len(audio.samples) > _MAX_IN_MEMORY_SECONDS * audio.rate
        self.removed_disturbances: set[str] = set()
        self._denoise = denoise
        self._samples: dict[tuple[int, bool], Rows] = {}

    def get_samples(self, extractor: FeatureExtractor, sample_rate: int | None = None) -> Rows:
        """Return the samples denoised for `extractor`, at `sample_rate` in Hz or by default at its rate."""
        key = sample_rate or extractor.sample_rate, is_dc_sensitive(extractor)
        if key not in self._samples:
            self._samples[key] = self._preprocess_audio(*key)
        return self._samples[key]

    def get_analysis_samples(self, extractor: FeatureExtractor, sample_rate: int) -> Floats:
        """Return the result of `get_samples` as an array, or evenly spaced segments of it if the audio is long."""
        samples = self.get_samples(extractor, sample_rate)
        if not self.is_long:
            return samples[:]
        size = _ANALYSIS_SEGMENT_SECONDS * sample_rate
        starts = np.linspace(0, len(samples) - size, _BLOCK_SECONDS // _ANALYSIS_SEGMENT_SECONDS).astype(int)
        return np.concatenate([samples[start : start + size] for start in starts])

    def _preprocess_audio(self, sample_rate: int, dc_sensitive: bool) -> Rows:
        resample = partial(_resample_block, self.audio.rate, sample_rate)
        if not self.is_long:
            return self._denoise_block(resample(self.audio.samples[:]), sample_rate, dc_sensitive)
        blocks = filter_blocks(self.audio.samples, self.audio.rate, resample, sample_rate, _BLOCK_SECONDS)
        return Spool(self._denoise_block(block, sample_rate, dc_sensitive) for block in blocks)

    def _denoise_block(self, samples: Floats, sample_rate: int, dc_sensitive: bool) -> Floats:
        if self._denoise:
            samples, removed = denoise_cached(samples, sample_rate, dc_sensitive)
            self.removed_disturbances |= removed
        return samples


class UtteranceFeatures(NamedTuple):
    """The result of `extract_features` for one waveform."""

    waveform: Waveform
    frames: Rows  # (frames, columns); without rows if the audio is shorter than a frame or has no speech
    speech_mask: Bools | None = None  # over all frames of the audio; None without a VAD


def extract_features(
    waveforms: Iterable[Waveform], spec: FeatureSpec, augmentation: Augmentation = _NO_AUGMENTATION
) -> Iterator[UtteranceFeatures]:
    """Yield the features that `spec` describes for each of `waveforms`, in order.

    With `spec.vad`, they are the normalised speech frames of the columns `spec.names`. Without it, they are all frames
    and columns of `spec.front_end`.
    """
    extractor = spec.front_end
    if extractor is None:
        raise ValueError("`spec.front_end` must be an extractor, got None")
    utterances = _compute_all_frames(waveforms, extractor, augmentation)
    if not spec.vad:
        yield from utterances
        return
    columns = np.array([extractor.column_names.index(name) for name in spec.names])
    for batch in iter_batches(utterances, lambda utterance: len(utterance.frames), _FRAMES_PER_VAD_BATCH):
        masks = _detect_batch_speech(batch, extractor, spec.vad)
        yield from _normalize_batch_speech(batch, masks, columns, str(spec.normalized))


def transform_blocks(frames: Rows, transform: FeatureTransform) -> Spool:
    """Apply `transform` to `frames` in bounded memory."""
    return Spool(map(transform.transform_frames, iter_row_blocks(frames, FRAMES_PER_BLOCK)))


def _resample_block(source_rate: int, target_rate: int, samples: Floats) -> Floats:
    return Audio(samples, source_rate).resample_to(target_rate).samples


def _augment_waveform(waveform: Waveform, extractor: FeatureExtractor, augmentation: Augmentation) -> Rows:
    samples, sample_rate = waveform.get_samples(extractor), extractor.sample_rate
    if not augmentation.is_enabled:
        return samples
    augment = partial(augment_cached, augmentation, sample_rate, waveform.name)
    if not waveform.is_long:
        return augment(samples[:])
    output_rate = sample_rate / augmentation.get_speed(waveform.name)
    return Spool(filter_blocks(samples, sample_rate, augment, output_rate, _BLOCK_SECONDS))


def _compute_frame_blocks(samples: Rows, extractor: FeatureExtractor) -> Iterator[Floats]:
    shift, margin = extractor.shift_samples, extractor.context_frames
    for start in range(0, count_frames(extractor, len(samples)), FRAMES_PER_BLOCK):
        context_start, end = max(start - margin, 0), start + FRAMES_PER_BLOCK
        block = samples[context_start * shift : (end + margin) * shift + extractor.window_samples]
        yield extractor.compute_batch([block])[0][start - context_start : end - context_start]


def _compute_all_frames(
    waveforms: Iterable[Waveform], extractor: FeatureExtractor, augmentation: Augmentation
) -> Iterator[UtteranceFeatures]:
    for batch in iter_batches(waveforms, lambda waveform: len(waveform.audio.samples), _SAMPLES_PER_BATCH):
        signals = {waveform: _augment_waveform(waveform, extractor, augmentation) for waveform in batch}
        short_signals = [samples[:] for waveform, samples in signals.items() if not waveform.is_long]
        matrices = iter(extractor.compute_batch(short_signals) if short_signals else ())
        for waveform, samples in signals.items():
            frames = Spool(_compute_frame_blocks(samples, extractor)) if waveform.is_long else next(matrices)
            yield UtteranceFeatures(waveform, frames)


def _load_columns(frames: Rows, columns: Ints, mask: Bools) -> Floats:
    """Return the `columns` of the rows of `frames` in `mask`, reading one block at a time."""
    selected, row_count = np.empty((np.count_nonzero(mask), len(columns)), np.float32), 0
    for index, block in enumerate(iter_row_blocks(frames, FRAMES_PER_BLOCK)):
        rows = block.take(columns, axis=1)[mask[index * FRAMES_PER_BLOCK :][: len(block)]]
        selected[row_count : row_count + len(rows)] = rows
        row_count += len(rows)
    return selected


def _detect_batch_speech(
    batch: Sequence[UtteranceFeatures], extractor: FeatureExtractor, options: VadOptions
) -> list[Bools]:
    energy_column = extractor.column_names.index(ENERGY_COLUMN)
    static_columns = np.arange(energy_column + 1)
    inputs = [
        _load_columns(frames, static_columns, np.ones(len(frames), bool)) if waveform.is_long else frames[:]
        for waveform, frames, _ in batch
    ]
    return detect_speech(inputs, energy_column, options, extractor)


def _normalize_long_speech(frames: Rows, mask: Bools, columns: Ints, method: str) -> Rows:
    """Normalise the `columns` of the rows of `frames` in `mask`. Columns are independent, so they go in groups."""
    if not (speech_count := int(np.count_nonzero(mask))):
        return np.empty((0, len(columns)), np.float32)
    group_count = min(speech_count * len(columns) // _MAX_NORMALIZED_VALUES + 1, len(columns))
    groups = [
        Spool([NORMALIZATION_METHODS[method](_load_columns(frames, group, mask))])
        for group in np.array_split(columns, group_count)
    ]
    return Spool(map(np.hstack, zip(*(iter_row_blocks(group, FRAMES_PER_BLOCK) for group in groups), strict=True)))


def _normalize_batch_speech(
    batch: Sequence[UtteranceFeatures], masks: Sequence[Bools], columns: Ints, method: str
) -> Iterator[UtteranceFeatures]:
    short_speech = [
        frames[:][mask] for (waveform, frames, _), mask in zip(batch, masks, strict=True) if not waveform.is_long
    ]
    if short_speech and not np.array_equal(columns, np.arange(short_speech[0].shape[1])):
        short_speech = [frames.take(columns, axis=1) for frames in short_speech]
    matrices = iter(normalize_batch(method, short_speech))
    for (waveform, frames, _), mask in zip(batch, masks, strict=True):
        speech = _normalize_long_speech(frames, mask, columns, method) if waveform.is_long else next(matrices)
        yield UtteranceFeatures(waveform, speech, mask)
