"""A cache of decoded, denoised and augmented audio, so that a recipe run computes each once for all front ends."""

import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from spkmi.arrays import Floats
from spkmi.dsp.augmentation import Augmentation
from spkmi.dsp.denoising import DC_OFFSET, DenoisingResult, denoise_samples
from spkmi.io.atomic_write import write_atomically
from spkmi.io.audio import is_16_bit
from spkmi.io.spool import Rows, collect_samples, iter_row_blocks
from spkmi.runtime.jobs import AUDIO_CACHE_VARIABLE

# Beyond this size, or with less than twice as much free disk space, nothing more is cached.
MAX_CACHE_BYTES = 4 << 30
_SAMPLES_PER_BLOCK = 1 << 20
# The cost of writing an entry and reading it. Audio that is computed faster than this gains nothing from the cache.
_SECONDS_PER_FILE, _SECONDS_PER_SAMPLE = 5e-4, 8e-9


def _hash_samples(samples: Floats) -> str:
    return xxhash.xxh3_128_hexdigest(np.ascontiguousarray(samples).data)


def _reserve_space(directory: Path, byte_count: int) -> bool:
    """Reserve `byte_count` bytes in the cache `directory`, and return whether they fit.

    The length of one sparse file counts the reserved bytes, so that no writer has to scan the directory.
    """
    with (directory / "size").open("ab") as counter:
        total = counter.tell() + byte_count
        if total > MAX_CACHE_BYTES or shutil.disk_usage(directory).free < 2 * MAX_CACHE_BYTES:
            return False
        counter.truncate(total)
    return True


def load_cached_audio[Metadata](
    get_key: Callable[[], object], compute: Callable[[], tuple[Rows, Metadata]]
) -> tuple[Rows, Metadata]:
    """Return the samples and their JSON metadata from `compute`, or from the cache. Cache failures are ignored.

    The repr of the result of `get_key` must change whenever the result of `compute` would.
    """
    if not (directory := os.environ.get(AUDIO_CACHE_VARIABLE)):
        return compute()
    path = Path(directory, xxhash.xxh3_128_hexdigest(repr(get_key()).encode(errors="replace")))
    with suppress(OSError, ValueError, EOFError), path.open("rb") as stream:
        metadata = json.loads(stream.readline())
        return collect_samples(np.load(stream) for _ in iter(stream.peek, b"")), metadata
    start_time = time.monotonic()
    samples, metadata = compute()
    if time.monotonic() - start_time < _SECONDS_PER_FILE + _SECONDS_PER_SAMPLE * len(samples):
        return samples, metadata
    dtype = np.dtype(np.int16 if is_16_bit(samples) else np.float32)
    with suppress(OSError):
        if _reserve_space(path.parent, len(samples) * dtype.itemsize):
            with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
                stream.write(f"{json.dumps(metadata)}\n".encode())
                for block in iter_row_blocks(samples, _SAMPLES_PER_BLOCK):
                    np.save(stream, block.astype(dtype))
    return samples, metadata


def augment_cached(augmentation: Augmentation, sample_rate: int, utterance: str, samples: Floats) -> Floats:
    """Apply `augmentation` to the `samples` of `utterance`, or load the result from the cache."""
    return load_cached_audio(
        lambda: (augmentation, utterance, sample_rate, _hash_samples(samples)),
        lambda: (augmentation.augment_samples(samples, sample_rate, utterance), None),
    )[0][:]


def denoise_cached(samples: Floats, sample_rate: int, dc_sensitive: bool) -> DenoisingResult:
    """Denoise `samples`, or load the result from the cache. An entry has samples only if they have changed."""
    if not os.environ.get(AUDIO_CACHE_VARIABLE):
        return denoise_samples(samples, sample_rate, dc_sensitive)

    def compute_entry(sensitive: bool) -> tuple[Rows, list[str]]:
        denoised, removed = denoise_samples(samples, sample_rate, sensitive)
        return denoised if removed else samples[:0], sorted(removed)

    key = _hash_samples(samples), sample_rate
    denoised, removed = load_cached_audio(lambda: (key, True), lambda: compute_entry(True))
    # Without an offset above the lower threshold, one result serves all front ends.
    if DC_OFFSET in removed and not dc_sensitive:
        denoised, removed = load_cached_audio(lambda: (key, False), lambda: compute_entry(False))
    return DenoisingResult(denoised[:] if removed else samples, set(removed))
