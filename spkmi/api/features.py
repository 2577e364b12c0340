"""Reading and writing the features of a Kaldi data directory as arrays."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spkmi.api.arguments import as_mapping, as_path, as_recordings, get_column_names
from spkmi.arrays import Floats
from spkmi.errors import InputError, format_names
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.io.text_tables import write_rows
from spkmi.runtime.output import Output
from spkmi.storage.data_directory import UTT2SESSION, write_speaker_tables
from spkmi.storage.features import Features, write_feature_names
from spkmi.storage.imported_features import write_external_features
from spkmi.storage.undefined_values import load_arrays_with_nan


@dataclass(frozen=True, eq=False, repr=False)
class FeatureSet:
    """The result of `read_features`. Each dict is keyed by utterance id, in Kaldi's sort order.

    Attributes:
        frames: float32 matrices of shape (frames, columns), with NaN for an undefined value.
        speakers: speaker ids.
        sessions: session ids, or None if the directory has no utt2session.
        names: the name of each column.

    Example:
        spkmi.speaker_information(data.frames, data.speakers, data.sessions, names=data.names)
    """

    frames: dict[str, Floats]
    speakers: dict[str, str]
    sessions: dict[str, str] | None
    names: tuple[str, ...]

    def __repr__(self) -> str:
        speaker_count = len(set(self.speakers.values()))
        return f"FeatureSet({len(self.frames)} utterances of {speaker_count} speakers, {len(self.names)} columns)"


def read_features(data: str | os.PathLike[str]) -> FeatureSet:
    """Read all features of the data directory `data` into memory. A vad.scp is not applied.

    Args:
        data: a directory with feats.scp and utt2spk, from spkmi or Kaldi. As in Kaldi, commands in feats.scp are run.

    Example:
        data = spkmi.read_features("data/background_norm")
    """
    features = Features.open(as_path(data, "data"))
    records = zip(features.data.utt2spk, load_arrays_with_nan(features.entries, features.masked_sources), strict=True)
    frames = {utterance: np.require(matrix, requirements=["C", "W"]) for utterance, matrix in records}
    return FeatureSet(frames, features.data.utt2spk, features.data.read_sessions() or None, features.spec.names)


def _as_kaldi_ids(values: Sequence[Any], id_type: str) -> list[str]:
    """Convert `values` to strings that are valid in a Kaldi table. Errors call them ids of `id_type`."""
    ids = list(map(str, values))
    if invalid := [repr(text) for text in ids if text.split() != [text] or not text.isprintable()]:
        raise InputError(f"{id_type} ids must be non-empty, printable and without spaces, got {format_names(invalid)}")
    return ids


def _as_label_table(labels: Mapping[Any, Any], utterances: Sequence[Any], label_type: str) -> dict[str, str]:
    """Return the `labels` of `utterances` as Kaldi ids. `label_type` is "speaker" or "session"."""
    labels = as_mapping(labels, f"{label_type}s")
    if missing := [str(utterance) for utterance in utterances if utterance not in labels]:
        raise InputError(
            f"`{label_type}s` must have a value for each key of `frames`, and is missing {format_names(missing)}"
        )
    utterance_ids = _as_kaldi_ids(utterances, "utterance")
    label_ids = _as_kaldi_ids([labels[utterance] for utterance in utterances], label_type)
    return dict(zip(utterance_ids, label_ids, strict=True))


def _make_spec(frames: Mapping[str, ArrayLike], column_count: int, names: Sequence[str] | None) -> FeatureSpec:
    """Return the spec of `frames`, with `names` or a DataFrame's column names. Spaces in names become underscores."""
    spec = FeatureSpec.from_dim(column_count)
    labels = get_column_names(frames, column_count, names)
    if labels == list(range(column_count)):
        return spec
    names = tuple("_".join(str(label).split()) for label in labels)
    if (distinct_count := len(set(names) - {""})) < column_count:
        raise InputError(
            f"`names` must not be empty or repeated: expected {column_count} distinct names, got {distinct_count}"
        )
    return replace(spec, names=names, groups=("",) * column_count)


def write_features(
    data: str | os.PathLike[str],
    frames: Mapping[str, ArrayLike],
    speakers: Mapping[str, str],
    sessions: Mapping[str, str] | None = None,
    *,
    names: Sequence[str] | None = None,
    overwrite: bool = False,
) -> None:
    """Write `frames` as float32 to the data directory `data`, atomically. The steps and Kaldi can read the result.

    Args:
        data: the output directory. Files that an earlier call wrote there are replaced.
        frames: for each utterance id, a matrix of shape (frames, columns) or one vector. Ids must not contain spaces.
            NaN is an undefined value, and is masked.
        speakers: the speaker id of each utterance.
        sessions: the session id of each utterance, if known.
        names: the name of each column. The default is a DataFrame's column names, or no names.
        overwrite: whether to also replace files that this function did not write.

    Example:
        spkmi.write_features("mine", {"ann-1": first, "ann-2": second}, {"ann-1": "ann", "ann-2": "ann"})
    """
    directory, utterances = as_path(data, "data"), sorted(as_mapping(frames, "frames"), key=str)
    matrices = as_recordings({utterance: frames[utterance] for utterance in utterances}, "frames", allow_nan=True)[0]
    utt2spk = _as_label_table(speakers, utterances, "speaker")
    utt2session = None if sessions is None else _as_label_table(sessions, utterances, "session")
    spec = _make_spec(frames, matrices[0].shape[1], names)
    # Arrays have no provenance, so a random option keeps an earlier output from being up to date.
    output = Output(directory, "write_features", {"call": os.urandom(8).hex()}, overwrite=overwrite)

    def write_files() -> str:
        write_external_features(output, spec, dict(zip(utt2spk, matrices, strict=True)), directory)
        write_speaker_tables(output, utt2spk)
        if utt2session:
            write_rows(output.stage(UTT2SESSION), utt2session.items())
        if spec.groups:
            write_feature_names(output, spec)
        return f"{len(matrices)} utterances of {spec.dim} features"

    output.make(write_files)
