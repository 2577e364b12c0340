"""Store feature matrices or vectors that another program computed. NaN in them is an undefined value."""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.frontend.imputation import Imputer
from spkmi.gmm.column_moments import clip_outliers
from spkmi.io.kaldi_archive import MAX_COLUMN_COUNT
from spkmi.io.spool import Rows
from spkmi.runtime.logging import log
from spkmi.runtime.output import Output
from spkmi.seeds import create_rng
from spkmi.storage.audio_intervals import compute_feature_intervals
from spkmi.storage.features import write_features
from spkmi.storage.fingerprints import UtteranceMetadata
from spkmi.storage.undefined_values import write_undefined_masks

_MIN_VECTORS_FOR_CLIPPING = 20
_MAX_SAMPLED_VALUES = 1 << 21


def _sample_rows(matrices: Mapping[str, Rows], dim: int) -> Floats:
    """Return a random sample of the rows of all `matrices`, which have `dim` columns."""
    rng, fraction = np.random.default_rng(0), _MAX_SAMPLED_VALUES / (dim * sum(map(len, matrices.values())))
    return np.concatenate([rows[:][rng.random(len(rows)) < fraction] for rows in matrices.values()])


def _clip_vector_outliers(matrices: Mapping[str, Rows], source: Path) -> Mapping[str, Rows]:
    """Clip the outliers in `matrices` if each is a single row. `source` names them in the log.

    Outliers are normal in statistics of a recording, such as a coefficient of variation, so they are not an error.
    """
    if len(matrices) < _MIN_VECTORS_FOR_CLIPPING or any(len(rows) > 1 for rows in matrices.values()):
        return matrices
    keys, original = list(matrices), np.concatenate([rows[:] for rows in matrices.values()])
    is_undefined = np.isnan(original)
    filled = Imputer.fit(original, []).fill_frames(original, np.random.default_rng(0))
    clipped = np.where(is_undefined, np.nan, clip_outliers(filled))
    positions = np.argwhere((clipped != original) & ~is_undefined)
    for row, column in positions:
        log.info(
            "column %d of %s is clipped from %g to %g", column, keys[row], original[row, column], clipped[row, column]
        )
    if count := len(positions):
        log.warning("%d values of %s are outliers in their columns and are clipped; the log lists them", count, source)
    return dict(zip(keys, clipped[:, None], strict=True))


def _validate_column_counts(matrices: Mapping[str, Rows], dim: int, source: Path) -> None:
    """Raise InputError unless all `matrices` from `source` have `dim` columns, and an archive can hold that many."""
    if dim > MAX_COLUMN_COUNT:
        raise InputError(
            f"{source} has {dim:,} features, and the limit is {MAX_COLUMN_COUNT:,}. Reduce their dimension."
        )
    for key, rows in matrices.items():
        if (column_count := rows[:1].shape[1]) != dim:
            raise InputError(
                f"utterance {key} of {source} has {column_count} columns, expected {dim} as in the first. "
                "Compute all features with the same settings."
            )


def write_external_features(
    output: Output, spec: FeatureSpec, matrices: Mapping[str, Rows], source: Path, *, clip_vectors: bool = False
) -> dict[str, int]:
    """Write the `matrices` of each utterance from `source`, mask their NaN, and return each utterance's frame count.

    There is no audio, so the fingerprints for leakage detection are computed from the values. With `clip_vectors`, the
    outliers of vectors are clipped.
    """
    _validate_column_counts(matrices, spec.dim, source)
    if clip_vectors:
        matrices = _clip_vector_outliers(matrices, source)
    metadata = {key: UtteranceMetadata(intervals=compute_feature_intervals(rows[:])) for key, rows in matrices.items()}
    has_undefined = reduce(np.logical_or, (np.isnan(rows[:]).any(axis=0) for rows in matrices.values()))
    if not has_undefined.any():
        return write_features(output, spec, matrices.items(), metadata)
    write_undefined_masks(output, ((key, np.isnan(rows[:])) for key, rows in matrices.items()))
    imputer = Imputer.fit(_sample_rows(matrices, spec.dim), np.flatnonzero(has_undefined).tolist())
    records = ((key, imputer.fill_frames(rows[:], create_rng(key))) for key, rows in matrices.items())
    return write_features(output, spec, records, metadata)
