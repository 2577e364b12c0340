"""The output directory of rank_features: the order of the features, and the mutual information tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.io.column_lists import format_columns
from spkmi.io.kaldi_archive import read_matrix, write_array
from spkmi.io.text_tables import read_rows, write_rows
from spkmi.runtime.output import Output
from spkmi.selection.mutual_information import MutualInformationTables
from spkmi.selection.stability import Stability
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

RANKING = "ranking"
INFORMATION = "information.json"
TRANSFORM = "transform.mat"
_BINARY_REDUNDANCY = "redundancy.mat"
# These are field names of MutualInformationTables, JSON keys and TSV headers.
_RELEVANCE_FIELDS = ("relevance", "shuffled_frames", "shuffled_recordings")


class NamedRanking(NamedTuple):
    names: list[str]  # best first
    stability: Stability


def write_ranking(output: Output, ranking: list[int], tables: MutualInformationTables, stability: Stability) -> None:
    """Write `ranking`, the column indices with the best first, its `tables` and its `stability` to `output`."""
    write_rows(output.stage(RANKING), ([column] for column in ranking))
    column_lists = ((size, format_columns(sorted(ranking[:size]))) for size in range(1, len(ranking) + 1))
    write_rows(output.stage("columns"), column_lists)

    values = {name: getattr(tables, name).tolist() for name in _RELEVANCE_FIELDS}
    values["redundancy"] = tables.redundancy.tolist() if tables.has_pair_tables else None
    if stability:
        frequencies = {size: fractions.tolist() for size, fractions in stability.items()}
        values["stability"] = {"ranking": ranking, "frequencies": frequencies}
        rows = zip(count(1), (tables.spec.names[column] for column in ranking), *frequencies.values())
        write_rows(
            output.stage("stability.tsv"), [("rank", "name", *(f"top_{size}" for size in stability)), *rows], "\t"
        )
    write_versioned_json(
        output.stage(INFORMATION), {"space": tables.spec.to_json(), "columns": tables.columns, **values}
    )
    ranks = {column: rank for rank, column in enumerate(ranking, 1)}
    relevance_rows = [
        [column, name, ranks[column], *(f"{values[field][index]:.6f}" for field in _RELEVANCE_FIELDS)]
        for index, (column, name) in enumerate(zip(tables.columns, tables.names, strict=True))
    ]
    write_rows(output.stage("relevance.tsv"), [["column", "name", "rank", *_RELEVANCE_FIELDS], *relevance_rows], "\t")
    if not tables.has_pair_tables:
        # A matrix of this size would take longer to write as text than to compute.
        with output.stage(_BINARY_REDUNDANCY).open("wb") as stream:
            write_array(stream, tables.redundancy)
        return
    redundancy_rows = [
        [name, *(f"{bits:.6f}" for bits in row)] for name, row in zip(tables.names, tables.redundancy, strict=True)
    ]
    write_rows(output.stage("redundancy.tsv"), [["name", *tables.names], *redundancy_rows], "\t")


def write_cumulative_bits(output: Output, ranked_names: Sequence[str], bits: Floats) -> None:
    """Write conditional.tsv from `bits`, the held-out bits of the first 1, 2, … features of `ranked_names`."""
    rows = [(rank, name, f"{bits[rank - 1]:.6f}") for rank, name in enumerate(ranked_names, 1)]
    write_rows(output.stage("conditional.tsv"), [("rank", "name", "bits_so_far"), *rows], "\t")


def _parse_information(directory: Path, content: dict[str, Any]) -> MutualInformationTables:
    has_pair_tables = content["redundancy"] is not None
    return MutualInformationTables(
        spec=FeatureSpec.from_json(content["space"]),
        columns=list(content["columns"]),
        **{name: np.array(content[name], float) for name in _RELEVANCE_FIELDS},
        redundancy=(
            np.array(content["redundancy"], float) if has_pair_tables else read_matrix(directory / _BINARY_REDUNDANCY)
        ),
        has_pair_tables=has_pair_tables,
    )


def read_information(directory: Path) -> MutualInformationTables:
    return read_versioned_json(directory / INFORMATION, partial(_parse_information, directory))


def read_ranking(path: Path, spec: FeatureSpec) -> list[int]:
    """Read the ranking at `path`, which has one column index of `spec` per line, best first."""
    if path.name == RANKING and (path.parent / INFORMATION).is_file():
        ranked_spec = read_versioned_json(
            path.parent / INFORMATION, lambda content: FeatureSpec.from_json(content["space"])
        )
        # A ranking of features after CMVN may select columns before CMVN.
        if conflict := replace(spec, normalized=None).find_conflict(ranked_spec):
            raise InputError(f"{path} ranks other features than these ({conflict}). Run rank_features on them.")
    ranking: list[int] = []
    for row in read_rows(path):
        (text,) = row.require_fields("column")
        if not (text.isdecimal() and len(text) < 10 and int(text) < spec.dim) or int(text) in ranking:
            raise row.make_error(f"must be a column index from 0 to {spec.dim - 1} that no earlier line has")
        ranking.append(int(text))
    if not ranking:
        raise InputError(f"{path} is empty. List one column index per line, best first.")
    return ranking


def read_named_ranking(directory: Path, spec: FeatureSpec) -> NamedRanking:
    """Read the ranking of `spec` in `directory`. One that is edited, or from an earlier release, has no stability."""
    ranking, path = read_ranking(directory / RANKING, spec), directory / INFORMATION

    def parse_stability(content: dict[str, Any]) -> Stability:
        stored = content.get("stability")
        if not stored or stored["ranking"] != ranking:
            return {}
        return {int(size): np.array(fractions, float) for size, fractions in stored["frequencies"].items()}

    stability = read_versioned_json(path, parse_stability) if path.is_file() else {}
    return NamedRanking([spec.names[column] for column in ranking], stability)
