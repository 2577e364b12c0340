"""The cepstral extractor: LFCC, MFCC and log filter outputs. Its defaults reproduce SPro's sfbcep."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.errors import InputError
from spkmi.settings import Settings, option
lazy from spkmi.kernels.cepstra import AnalysisPlan, FftPlan, add_derivatives, compute_statics, get_cepstra_buffers
lazy from spkmi.kernels.compilation import as_kernel_input

_DELTA_PREFIXES = ("", "d_", "dd_")
_MAX_CONCATENATED_SAMPLES = 1 << 14


@dataclass(frozen=True)
class CepstralSettings(Settings):
    """The fields of the cepstral extractor, which the public `spkmi.FrontEnd` shares."""

    sample_rate: int = option(8000, "in Hz; audio at a higher rate is resampled", minimum=1000, maximum=192000)
    frame_length: float = option(20.0, "window length in ms", minimum=2, maximum=500)
    frame_shift: float = option(10.0, "frame shift in ms", minimum=1, maximum=500)
    preemphasis: float = option(0.95, "pre-emphasis coefficient", minimum=0, maximum=1)
    fft_size: int = option(512, "FFT length in samples", minimum=16, maximum=1 << 17)
    spectrum: str = option("magnitude", "input of the filters", choices=("magnitude", "power"))
    filter_scale: str = option("linear", "spacing of the filters", choices=("linear", "mel"))
    num_filters: int = option(24, "number of triangular filters", minimum=2, maximum=512)
    low_freq: float = option(300.0, "lower edge of the first filter in Hz", minimum=0)
    high_freq: float = option(3400.0, "upper edge of the last filter in Hz", minimum=0)
    num_ceps: int = option(19, "number of cepstra, from c1; 0 gives the log filter outputs instead", minimum=0)
    use_energy: bool = option(True, "append the log energy")
    delta_order: int = option(2, "number of derivatives to append", minimum=0, maximum=2)


@dataclass(frozen=True)
class CepstralExtractor(CepstralSettings):
    """A `FeatureExtractor` that can also compute static features at arbitrary frame positions."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.low_freq < self.high_freq <= self.sample_rate / 2:
            raise InputError(
                f"expected `low_freq` < `high_freq` <= {self.sample_rate / 2:g}, half of `sample_rate`, "
                f"got {self.low_freq:g} and {self.high_freq:g}"
            )
        if self.num_ceps >= self.num_filters:
            raise InputError(f"`num_ceps` must be less than `num_filters` {self.num_filters}, got {self.num_ceps}")
        if self.fft_size < self.window_samples:
            raise InputError(
                f"`fft_size` must be at least the window length {self.window_samples}, got {self.fft_size}"
            )
        if (np.diff(self._edge_bins) == 0).any():
            raise InputError(
                f"each filter must peak in a different FFT bin, got {self.num_filters} filters on "
                f"{np.ptp(self._edge_bins) + 1} bins. Raise `fft_size` or lower `num_filters`."
            )

    @cached_property
    def window_samples(self) -> int:
        return round(self.sample_rate * self.frame_length / 1000)

    @cached_property
    def shift_samples(self) -> int:
        return round(self.sample_rate * self.frame_shift / 1000)

    @property
    def context_frames(self) -> int:
        return 5  # two frames for each derivative, and one for the pre-emphasis

    @property
    def is_filterbank(self) -> bool:
        return not self.num_ceps

    @property
    def description(self) -> str:
        return f"{self.filter_scale} filters over {self.low_freq:g}–{self.high_freq:g} Hz, {self.frame_length:g} ms"

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        static_names = self._spectral_names + ["E"] * self.use_energy
        return tuple(prefix + name for prefix in _DELTA_PREFIXES[: self.delta_order + 1] for name in static_names)

    @property
    def _static_count(self) -> int:
        return (self.num_ceps or self.num_filters) + self.use_energy

    @property
    def _spectral_names(self) -> list[str]:
        if self.num_ceps:
            return [f"c{order}" for order in range(1, self.num_ceps + 1)]
        frequencies = self._edge_bins[1:-1] * self.sample_rate / self.fft_size
        digits = 0 if np.diff(frequencies).min() > 1 else 3
        return [f"{frequency:.{digits}f}Hz" for frequency in frequencies]

    @cached_property
    def _edge_bins(self) -> Ints:
        """The FFT bins at which the filters start, peak and end, of shape (num_filters + 2,)."""
        if self.filter_scale == "mel":
            frequencies = np.geomspace(700 + self.low_freq, 700 + self.high_freq, self.num_filters + 2) - 700
        else:
            frequencies = np.linspace(self.low_freq, self.high_freq, self.num_filters + 2)
        return np.floor(frequencies / (self.sample_rate / 2) * (self.fft_size // 2 - 1) + 0.5).astype(int)

    def _build_filters(self) -> Floats:
        """Return (filters, bins) weights from the first edge to the last.

        As in SPro, a triangle reaches 0 one bin past its edge.
        """
        edges = self._edge_bins
        bins = np.arange(edges[0], edges[-1] + 1)
        start, peak, end = edges[:-2, None], edges[1:-1, None], edges[2:, None]
        distance = np.where(bins < peak, (peak - bins) / (peak - start + 1), (bins - peak) / (end - peak + 1))
        return np.maximum(1 - distance, 0).astype(np.float32)

    def _build_dct_matrix(self) -> Floats:
        if self.is_filterbank:
            return np.eye(self.num_filters, dtype=np.float32)
        angles = np.outer(np.arange(1, self.num_ceps + 1), np.arange(self.num_filters) + 0.5) * np.pi / self.num_filters
        return np.asarray(np.sqrt(2 / self.num_filters) * np.cos(angles), np.float32)

    def _build_hamming_window(self) -> Floats:
        size = self.window_samples
        return np.asarray(0.54 - 0.46 * np.cos(2 * np.pi * np.arange(size) / size), np.float32)

    @cached_property
    def _kernel_plan(self) -> tuple[FftPlan, AnalysisPlan]:
        edges = self._edge_bins
        analysis = AnalysisPlan(
            self._build_hamming_window(),
            np.float32(self.preemphasis),
            self.spectrum == "power",
            edges - edges[0],
            self._build_filters(),
            self._build_dct_matrix(),
        )
        return FftPlan.from_size(self.fft_size, np.arange(edges[0], edges[-1] + 1)), analysis

    def get_frame_starts(self, sample_count: int) -> Ints:
        """Return the first sample of each complete frame in `sample_count` samples."""
        return np.arange(0, sample_count - self.window_samples + 1, self.shift_samples)

    def _write_statics(self, samples: Floats | Ints, starts: Ints, features: Floats) -> None:
        samples = as_kernel_input(samples, np.int16 if samples.dtype == np.int16 else np.float32)
        fft_plan, analysis = self._kernel_plan
        buffers = get_cepstra_buffers(self.window_samples, len(fft_plan.roots), len(fft_plan.bins), self.num_filters)
        starts = as_kernel_input(starts, np.int64)
        compute_statics(samples, starts, fft_plan, analysis, buffers, self._static_count, features)

    def compute_statics(self, samples: Floats | Ints, starts: Ints) -> Floats:
        """Return the cepstra and energy of the frames at `starts`. `samples` are on the 16-bit integer scale."""
        max_start = len(samples) - self.window_samples
        if len(starts) and not 0 <= starts.min() <= starts.max() <= max_start:
            raise ValueError(f"`starts` must be between 0 and {max_start}, got {starts.min()} to {starts.max()}")
        features = np.empty((len(starts), self._static_count), np.float32)
        self._write_statics(samples, starts, features)
        return features

    def compute_features(self, samples: Floats) -> Floats:
        """Return the static features and their derivatives for every complete frame of `samples`."""
        return self._compute_on_grids(samples, [self.get_frame_starts(len(samples))])[0]

    def compute_batch(self, utterances: Sequence[Floats]) -> list[Floats]:
        """Return the features of each of `utterances`. Short ones share one pass, because call overhead dominates."""
        if max(map(len, utterances)) > _MAX_CONCATENATED_SAMPLES:
            return list(map(self.compute_features, utterances))
        samples, offsets = concatenate_utterances(utterances)
        grids = [
            offset + self.get_frame_starts(len(signal)) for signal, offset in zip(utterances, offsets, strict=True)
        ]
        return self._compute_on_grids(samples, grids)

    def _compute_on_grids(self, samples: Floats, grids: list[Ints]) -> list[Floats]:
        """Return a feature matrix for each array of frame starts in `grids`. Derivatives stay within one grid."""
        bounds = [0, *accumulate(map(len, grids))]
        features = np.empty((bounds[-1], len(self.column_names)), np.float32)
        self._write_statics(samples, np.concatenate(grids), features)
        add_derivatives(features, np.array(bounds), self._static_count)
        return [features[start:end] for start, end in pairwise(bounds)]


# The features of the identification experiments: MFCC 1 to 20.
PHONE_MFCC = CepstralExtractor(
    sample_rate=16000,
    preemphasis=0.97,
    spectrum="power",
    filter_scale="mel",
    num_filters=32,
    low_freq=20.0,
    high_freq=8000.0,
    num_ceps=20,
    use_energy=False,
    delta_order=0,
)


def concatenate_utterances(utterances: Sequence[Floats]) -> tuple[Floats, Ints]:
    """Return `utterances` as one signal, and the offset of each. A zero between them resets the pre-emphasis."""
    offsets = np.cumsum([0, *(len(utterance) + 1 for utterance in utterances)])
    samples = np.zeros(offsets[-1], np.float32)
    for utterance, offset in zip(utterances, offsets, strict=False):
        samples[offset : offset + len(utterance)] = utterance
    return samples, offsets[:-1]
