"""Held-out speaker information of arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spkmi.api.arguments import Matrices, as_column_list, get_column_names
from spkmi.api.labeled_arrays import Labels, as_frame_source
from spkmi.api.tabular import TabularResult
from spkmi.arrays import Floats, Ints
from spkmi.errors import InputError, format_names
from spkmi.evaluation.bootstrap import BootstrapOptions
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.information.estimation import InformationEstimate
from spkmi.information.sampling import SampleOptions
from spkmi.pipeline.measure_information import measure_source
from spkmi.runtime.jobs import Jobs
from spkmi.storage.information_tables import get_note


@dataclass(frozen=True, eq=False, repr=False)
class SpeakerInformation(TabularResult):
    """The result of `speaker_information`, with a row for each feature in column order. `to_frame()` returns the rows.

    Attributes:
        names: the name of each row.
        bits: the held-out speaker information (1 − Cllr) in bits from 0 to 1, of shape (rows,). It is NaN with
            too little data.
        low, high: the bounds of its 95% interval over speakers, of shape (rows,). Only a small `high` shows an absence.
        shuffled: the bits with each session assigned to a random speaker, of shape (rows,).
        samples: the number of samples in each estimate, of shape (rows,).
        includes_channel: true if sessions were not given, or fewer than 8 speakers have two.
        groups: the same table with a row for each group of columns and for "all". Its `groups` is None.

    Example:
        information.to_frame().nlargest(5, "bits")
    """

    names: list[Any]
    bits: Floats
    low: Floats
    high: Floats
    shuffled: Floats
    samples: Ints
    includes_channel: bool
    groups: SpeakerInformation | None

    def _get_columns(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in InformationEstimate._fields[1:]}
        notes = [get_note(bits, has_sessions=not self.includes_channel) for bits in self.bits]
        return {"name": self.names} | values | ({"note": notes} if any(notes) else {})


def _make_result(
    names: list[Any], estimates: list[InformationEstimate], has_sessions: bool, groups: SpeakerInformation | None = None
) -> SpeakerInformation:
    _, bits, low, high, shuffled, sample_counts = map(np.array, zip(*estimates, strict=True))
    return SpeakerInformation(names, bits, low, high, shuffled, sample_counts, not has_sessions, groups)


def _as_column_groups(groups: Sequence[str] | Mapping[Any, str] | None, names: Sequence[Any]) -> list[str]:
    """Convert `groups` to the group of each column in `names`, which is "" for a column without one."""
    if groups is None:
        return [""] * len(names)
    if not isinstance(groups, Mapping):
        return list(map(str, as_column_list(groups, len(names), "groups")))
    if groups and not any(name in groups for name in names):
        raise InputError(
            f"`groups` must map column names of `X` ({format_names(list(map(repr, names)))}) to groups, "
            f"got the keys {format_names(list(map(repr, groups)))}"
        )
    return [str(groups.get(name, "")) for name in names]


def speaker_information(
    X: Matrices,
    speakers: Labels,
    sessions: Labels | None = None,
    *,
    names: Sequence[Any] | None = None,
    groups: Sequence[str] | Mapping[Any, str] | None = None,
    sample_frames: int | None = None,
    seed: int = BootstrapOptions.seed,
) -> SpeakerInformation:
    """Estimate each feature's held-out speaker information (1 − Cllr, in bits), as measure_information does.

    Args:
        X: a matrix or DataFrame of vectors, of shape (rows, columns), or a list or dict of recordings of shape
            (frames, columns). Use features from before CMVN. NaN is an undefined value, which is left out of means.
        speakers: a label for each row or recording. At least 8 speakers are required.
        sessions: a label for each row or recording. Without them, the bits include the channel.
        names: the column names; by default a DataFrame's, or the column indices.
        groups: the group of each column, as a list or as a dict by column name.
        sample_frames: the number of frames in a sample; by default up to 200 of a recording, or one row of a matrix.
            Above 1, a matrix's rows are treated as frames in time order.
        seed: the seed of the samples, the folds and the bootstrap.

    Example:
        information = spkmi.speaker_information(embeddings, speakers, sessions)
    """
    source, bootstrap = as_frame_source(X, speakers, sessions, allow_nan=True), BootstrapOptions(seed=seed)
    names = get_column_names(X, source.dim, names)
    column_groups = _as_column_groups(groups, names)
    sampling = SampleOptions() if sample_frames is None else SampleOptions(sample_frames)
    if sample_frames is not None and sample_frames > 1:
        source = source.group_rows()
    # The estimator gets indices as names, because `names` may repeat and need not be strings.
    spec = FeatureSpec(tuple(map(str, range(source.dim))), groups=tuple(column_groups))
    result = measure_source(source, spec, sampling, bootstrap, Jobs(1))
    group_result = _make_result([estimate.name for estimate in result.groups], result.groups, result.has_sessions)
    return _make_result(names, result.features, result.has_sessions, group_result)
