"""Kernels of the cepstral extractor. Each vector lane holds one frame, so the FFT is element-wise on rows."""

from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.kernels.compilation import (
    CACHE_LINE,
    allocate_aligned,
    cache_per_thread,
    compile_inline,
    compile_kernel,
    round_up,
)
from spkmi.kernels.simd import HAS_AVX512, Vector, fill, load, log, sqrt, store, transpose

# The lanes of one register. A radix-4 butterfly on wider vectors would spill to memory.
LANES = CACHE_LINE if HAS_AVX512 else CACHE_LINE // 2
_SLOPE_LANES = 8
_COMPLEX_SIZE = 2 * CACHE_LINE  # a row of real parts and a row of imaginary parts


class FftPlan(NamedTuple):
    """A real FFT as a complex FFT of half the length: even samples are real parts, and odd ones imaginary."""

    roots: Floats  # the cosine and sine of −2πk / length
    block_offsets: Ints  # of the odd-length blocks that the radix-2 stages leave, by bin index modulo their count
    bins: Ints  # the indices of the bins to compute
    twiddles: Floats  # the cosine and sine of −π · bin / length

    @classmethod
    def from_size(cls, size: int, bins: Ints) -> FftPlan:
        """Plan the `bins` of an FFT of `size`. An odd `size` uses every second bin of an FFT of twice that size."""
        length, bins = (size, 2 * bins) if size % 2 else (size // 2, bins)
        block_offsets = np.zeros(1, int)
        while length % (2 * len(block_offsets)) == 0:
            block_offsets = np.concatenate([block_offsets, block_offsets + length // (2 * len(block_offsets))])
        return cls(
            _compute_twiddles(np.arange(length) / length), block_offsets, bins, _compute_twiddles(bins / (2 * length))
        )


def _compute_twiddles(cycles: Floats) -> Floats:
    """Return the real and imaginary parts of exp(−2πi · `cycles`), of shape (len(cycles), 2)."""
    return np.column_stack([np.cos(2 * np.pi * cycles), -np.sin(2 * np.pi * cycles)]).astype(np.float32)


class AnalysisPlan(NamedTuple):
    """The constants of windowing, the filterbank and the DCT."""

    window: Floats
    preemphasis: np.float32
    is_power: bool
    edges: Ints  # of the filters, as indices into `FftPlan.bins`
    filters: Floats  # (filters, bins)
    dct_matrix: Floats  # (cepstra, filters)


class FrameBuffers(NamedTuple):
    """Working memory for one vector of frames. `frames` has a frame in each row, and the others in each column."""

    frames: Floats
    signal: Floats
    spectrum: Floats
    outputs: Floats


def allocate_frame_buffers(window_size: int, fft_length: int, bin_count: int, filter_count: int = 0) -> FrameBuffers:
    """Allocate the buffers for a complex FFT of `fft_length`.

    The spectrum has spare rows, so that it can be transposed in blocks and a load can start at lane 1.
    """
    row_counts = round_up(2 * fft_length), round_up(bin_count + 1), filter_count
    return FrameBuffers(
        allocate_aligned(CACHE_LINE, round_up(window_size)),
        *(allocate_aligned(count, CACHE_LINE) for count in row_counts),
    )


get_cepstra_buffers = cache_per_thread(allocate_frame_buffers)


@compile_inline
def window_frames(samples: Floats | Ints, starts: Ints, analysis: AnalysisPlan, buffers: FrameBuffers) -> None:
    """Pre-emphasise and window the frames at `starts` into `buffers.signal`."""
    window, frames, signal = analysis.window, buffers.frames, buffers.signal
    for t in range(len(starts)):
        # The first sample has no predecessor. For all other frames, the loop covers a whole number of vectors.
        skipped = int(starts[t] == 0)
        frames[t, 0] = np.float32(samples[0]) * window[0]
        source, weights, frame = samples[starts[t] + skipped - 1 :], window[skipped:], frames[t, skipped:]
        for i in range(len(weights)):
            frame[i] = (np.float32(source[i + 1]) - analysis.preemphasis * np.float32(source[i])) * weights[i]
    for i in range(0, frames.shape[1], CACHE_LINE):
        transpose(frames, (0, i), signal, (i, 0))
    for i in range(frames.shape[1], len(signal)):
        store(signal, (i, 0), fill(0, CACHE_LINE))


@compile_inline
def _compute_energy(signal: Floats, row_count: int) -> Vector:
    """Sum the squares of the first `row_count` rows of `signal`, in two sums whose latencies overlap."""
    even = odd = fill(0, CACHE_LINE)
    for i in range(0, row_count, 2):
        first, second = load(signal, (i, 0), CACHE_LINE), load(signal, (i + 1, 0), CACHE_LINE)
        even, odd = even + first * first, odd + second * second
    return even + odd


@compile_inline
def _load_complex(signal: Floats, offset: int) -> tuple[Vector, Vector]:
    """Load the real parts at `offset` from the start of `signal`, and the imaginary parts in the next row."""
    return load(signal, (0, offset), LANES), load(signal, (0, offset + CACHE_LINE), LANES)


@compile_inline
def _store_complex(signal: Floats, offset: int, real: Vector, imaginary: Vector) -> None:
    store(signal, (0, offset), real)
    store(signal, (0, offset + CACHE_LINE), imaginary)


@compile_inline
def _multiply_by_root(real: Vector, imaginary: Vector, roots: Floats, index: int) -> tuple[Vector, Vector]:
    cosine, sine = roots[np.uint64(index), 0], roots[np.uint64(index), 1]
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine


@compile_inline
def _run_radix4_stage(signal: Floats, roots: Floats, span: int) -> None:
    """Decimate each block of `span` complex values of `signal` in frequency, with the result of two radix-2 stages."""
    stride, step = len(roots) // span, span // 4 * _COMPLEX_SIZE
    for block in range(stride):
        for j in range(span // 4):
            for lane in range(0, CACHE_LINE, LANES):
                offset = (block * span + j) * _COMPLEX_SIZE + lane
                (a, b), (c, d) = _load_complex(signal, offset), _load_complex(signal, offset + 2 * step)
                (e, f), (g, h) = _load_complex(signal, offset + step), _load_complex(signal, offset + 3 * step)
                a, b, c, d = a + c, b + d, a - c, b - d
                e, f, g, h = e + g, f + h, e - g, f - h
                a, b, e, f = a + e, b + f, a - e, b - f
                c, d, g, h = c + h, d - g, c - h, d + g
                if j:
                    e, f = _multiply_by_root(e, f, roots, 2 * j * stride)
                    c, d = _multiply_by_root(c, d, roots, j * stride)
                    g, h = _multiply_by_root(g, h, roots, 3 * j * stride)
                _store_complex(signal, offset, a, b)
                _store_complex(signal, offset + step, e, f)
                _store_complex(signal, offset + 2 * step, c, d)
                _store_complex(signal, offset + 3 * step, g, h)


@compile_inline
def _run_radix2_stage(signal: Floats, roots: Floats, span: int) -> None:
    """Decimate each block of `span` complex values of `signal` in frequency."""
    stride, step = len(roots) // span, span // 2 * _COMPLEX_SIZE
    for block in range(stride):
        for j in range(span // 2):
            for lane in range(0, CACHE_LINE, LANES):
                offset = (block * span + j) * _COMPLEX_SIZE + lane
                (a, b), (c, d) = _load_complex(signal, offset), _load_complex(signal, offset + step)
                _store_complex(signal, offset, a + c, b + d)
                c, d = _multiply_by_root(a - c, b - d, roots, j * stride)
                _store_complex(signal, offset + step, c, d)


@compile_inline
def _compute_complex_bin(
    signal: Floats, fft_plan: FftPlan, odd_factor: int, k: int, lane: int
) -> tuple[Vector, Vector]:
    """Return bin `k` by a direct DFT of length `odd_factor`, which is one term for a power of two."""
    roots, remainder = fft_plan.roots, k & (len(fft_plan.block_offsets) - 1)
    offset = fft_plan.block_offsets[np.uint64(remainder)] * _COMPLEX_SIZE + lane
    real, imaginary = _load_complex(signal, offset)
    root_index = 0
    for j in range(1, odd_factor):
        root_index += k - remainder
        root_index -= len(roots) if root_index >= len(roots) else 0
        a, b = _load_complex(signal, offset + j * _COMPLEX_SIZE)
        a, b = _multiply_by_root(a, b, roots, root_index)
        real, imaginary = real + a, imaginary + b
    return real, imaginary


@compile_inline
def _write_bins(signal: Floats, fft_plan: FftPlan, odd_factor: int, is_power: bool, spectrum: Floats) -> None:
    """Write the bins of the real FFT to `spectrum`, from the decimated complex `signal`."""
    for i, k in enumerate(fft_plan.bins):
        cosine, sine = fft_plan.twiddles[i, 0], fft_plan.twiddles[i, 1]
        for lane in range(0, CACHE_LINE, LANES):
            a, b = _compute_complex_bin(signal, fft_plan, odd_factor, k, lane)
            c, d = _compute_complex_bin(signal, fft_plan, odd_factor, len(fft_plan.roots) - k, lane)
            real, imaginary = (a + c) + (b + d) * cosine + (a - c) * sine, (b - d) + (b + d) * sine - (a - c) * cosine
            power = (real * real + imaginary * imaginary) * 0.25
            store(spectrum, (i, lane), power if is_power else sqrt(power))


@compile_inline
def compute_spectrum(fft_plan: FftPlan, is_power: bool, buffers: FrameBuffers) -> None:
    """Write the power or magnitude spectrum of `buffers.signal` to `buffers.spectrum`."""
    signal, span = buffers.signal, len(fft_plan.roots)
    while span % 4 == 0:
        _run_radix4_stage(signal, fft_plan.roots, span)
        span //= 4
    if span % 2 == 0:
        _run_radix2_stage(signal, fft_plan.roots, span)
        span //= 2
    if span == 1:  # the constant removes the loop of the direct DFT
        _write_bins(signal, fft_plan, 1, is_power, buffers.spectrum)
    else:
        _write_bins(signal, fft_plan, span, is_power, buffers.spectrum)


@compile_inline
def _sum_weighted_rows(weights: Floats, rows: Floats) -> Vector:
    total = fill(0, CACHE_LINE)
    for i in range(len(weights)):
        total += load(rows, (i, 0), CACHE_LINE) * weights[i]
    return total


@compile_kernel
def compute_statics(
    samples: Floats | Ints,
    starts: Ints,
    fft_plan: FftPlan,
    analysis: AnalysisPlan,
    buffers: FrameBuffers,
    static_count: int,
    out: Floats,
) -> None:
    """Write the cepstra and log energy of the frames at `starts` to the first `static_count` columns of `out`."""
    edges, outputs, results = analysis.edges, buffers.outputs, buffers.signal
    for first in range(0, len(starts), CACHE_LINE):
        lane_starts = starts[first : first + CACHE_LINE]
        window_frames(samples, lane_starts, analysis, buffers)
        energy = _compute_energy(buffers.signal, buffers.frames.shape[1])
        compute_spectrum(fft_plan, analysis.is_power, buffers)
        for f in range(len(analysis.filters)):
            output = _sum_weighted_rows(analysis.filters[f, edges[f] : edges[f + 2] + 1], buffers.spectrum[edges[f] :])
            store(outputs, (f, 0), log(max(output, 1)))
        for c in range(len(analysis.dct_matrix)):
            store(results, (c, 0), _sum_weighted_rows(analysis.dct_matrix[c], outputs))
        store(results, (len(analysis.dct_matrix), 0), log(max(energy, 1)))
        for t in range(len(lane_starts)):
            row = out[first + t]
            for c in range(static_count):
                row[c] = results[c, t]


@compile_inline
def _write_slopes(frames: Floats, t: int, first_column: int, count: int) -> None:
    """Write the derivatives at frame `t` of `count` columns from `first_column` to the next `count` columns."""
    last = len(frames) - 1
    earliest, before, after, latest = max(t - 2, 0), max(t - 1, 0), min(t + 1, last), min(t + 2, last)
    if count < _SLOPE_LANES:
        for c in range(first_column, first_column + count):
            near, far = frames[after, c] - frames[before, c], frames[latest, c] - frames[earliest, c]
            frames[t, c + count] = near * np.float32(0.1) + far * np.float32(0.2)
        return
    for start in range(0, count, _SLOPE_LANES):
        c = first_column + min(start, count - _SLOPE_LANES)  # the last vector overlaps the previous one
        near = load(frames, (after, c), _SLOPE_LANES) - load(frames, (before, c), _SLOPE_LANES)
        far = load(frames, (latest, c), _SLOPE_LANES) - load(frames, (earliest, c), _SLOPE_LANES)
        store(frames, (t, c + count), near * 0.1 + far * 0.2)


@compile_kernel
def add_derivatives(features: Floats, bounds: Ints, static_count: int) -> None:
    """Fill each further `static_count` columns of `features` with the derivative of the previous ones.

    It is the regression slope over five frames. The edge frames of each utterance between `bounds` are repeated.
    """
    order_count = features.shape[1] // static_count - 1
    for utterance in range(len(bounds) - 1):
        frames = features[bounds[utterance] : bounds[utterance + 1]]
        last = len(frames) - 1
        # Each order lags the previous one by two frames, so that one pass over memory computes all of them.
        for leading_frame in range(len(frames) + 2 * order_count):
            for order in range(order_count):
                t, d = leading_frame - 2 * order, order * static_count
                if 0 <= t <= last:
                    _write_slopes(frames, t, d, static_count)
