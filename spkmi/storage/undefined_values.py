"""Masks of the undefined values in imported features, such as the pitch of an unvoiced frame.

An archive must be finite for Kaldi and for the GMM kernels, so it has a fill value at each undefined position, from
frontend/imputation.py. ARCHIVE.undefined has the same records at the same offsets, with 1 at those positions. Like the
spec, it therefore stays valid through subsets, renaming, and row and column ranges.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from spkmi.arrays import Bools, Floats
from spkmi.errors import format_names
from spkmi.io import kaldi_scp
from spkmi.io.kaldi_archive import append_record
from spkmi.runtime.output import Output
from spkmi.storage.features import Features, get_undefined_mask_path

_MAX_LISTED_COLUMNS = 12


def write_undefined_masks(output: Output, masks: Iterable[tuple[str, Bools]]) -> None:
    """Write `masks`, which must have the keys, the order and the shapes of the records in feats.ark of `output`."""
    with output.stage(get_undefined_mask_path("feats.ark").name).open("wb") as stream:
        for key, mask in masks:
            append_record(stream, key, mask)  # type: ignore[arg-type]


def load_undefined_masks(entries: Iterable[kaldi_scp.Entry], masked_sources: frozenset[str]) -> Iterator[Bools]:
    """Yield the mask (frames, columns) of each of `entries`. Only the archives in `masked_sources` have true values."""
    for source, group in groupby(entries, lambda entry: entry.source):
        if source in masked_sources:
            mask_path = str(get_undefined_mask_path(source))
            mask_entries = [entry._replace(source=mask_path, limits=None) for entry in group]
            yield from (values != 0 for values in kaldi_scp.load_arrays(mask_entries))
        else:
            yield from (np.zeros((len(entry.rows), len(entry.columns or ())), bool) for entry in group)


def load_arrays_with_nan(entries: Sequence[kaldi_scp.Entry], masked_sources: frozenset[str]) -> Iterator[Floats]:
    """Yield the values of each of `entries`, with NaN for the fill values of the archives in `masked_sources`."""
    arrays = kaldi_scp.load_arrays(entries)
    if not masked_sources:
        return arrays
    masks = load_undefined_masks(entries, masked_sources)
    return (np.where(mask, np.nan, frames) for frames, mask in zip(arrays, masks, strict=True))


def has_undefined_frames(features: Features) -> bool:
    """Return whether some frame of `features` has no defined value, as between the points of a pitch track."""
    masks = load_undefined_masks(features.entries, features.masked_sources) if features.masked_sources else ()
    return any(mask.all(axis=1).any() for mask in masks)


def format_undefined_fractions(names: Sequence[str], fractions: Floats) -> str:
    """List the column `names` whose entry in `fractions` is positive, the largest first."""
    order = np.argsort(-fractions, kind="stable")[: np.count_nonzero(fractions)]
    return format_names([f"{names[column]} ({100 * fractions[column]:.3g}%)" for column in order], _MAX_LISTED_COLUMNS)


def describe_undefined_values(features: Features) -> str:
    """Return sentences for a report on the masked values of `features`, or "" if there are none."""
    if not features.masked_sources:
        return ""
    counts = np.zeros(features.spec.dim)
    for mask in load_undefined_masks(features.entries, features.masked_sources):
        counts += mask.sum(axis=0)
    if not counts.any():
        return ""
    columns = format_undefined_fractions(features.spec.names, counts / features.frame_count)
    return (
        f"Undefined values are masked in {columns}. Their frames keep their times and their other columns. Speaker "
        "information is measured on the defined values. "
        "Models and rankings receive draws from one distribution for all speakers."
    )
