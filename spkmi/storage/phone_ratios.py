"""The files of the phone-class ratio search: ratios, the search result, and the journal that resumes a search."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.io.text_tables import read_keyed_table, write_rows
from spkmi.phonetic.ratio_search import RatioEvaluation, SearchOptions, SearchPoint, SearchResult
from spkmi.runtime.output import Output
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

SEARCH_RESULT = "search.json"
OPTIMIZED_RATIO = "ratio"
NATURAL_RATIO = "natural"
CLASS_PROPORTIONS = "shares"
SPLIT_COUNTS = "split.json"
_SEARCH_POINTS = "points.tsv"
# The relative error that is accepted in the sum of a ratio's rounded proportions.
_SUM_TOLERANCE = 0.011


def write_ratio(path: Path, class_names: Sequence[str], ratio: Floats) -> None:
    write_rows(path, zip(class_names, ratio.tolist(), strict=True))


def read_ratio(source: str, class_names: Sequence[str]) -> Floats:
    """Read `source`, a ratio file or a list of numbers in the order of `class_names`, and normalise it to sum to 1."""
    if re.fullmatch(r"[-+\d.eE, ]+", source) and not Path(source).is_file():
        values = source.replace(",", " ").split()
    else:
        table = read_keyed_table(Path(source), "class proportion")
        values = [table[name] for name in class_names] if table.keys() == set(class_names) else []
    try:
        proportions = np.array(values, float)
    except ValueError:
        proportions = np.zeros(0)
    has_valid_sum = any(abs(proportions.sum() / total - 1) < _SUM_TOLERANCE for total in (1, 100))
    if not (len(proportions) == len(class_names) and has_valid_sum and proportions.min() >= 0):
        raise InputError(
            f"a ratio must have a non-negative proportion for each of {', '.join(class_names)}, "
            f"with a sum of 1 or 100, got {source}"
        )
    return proportions / proportions.sum()


def _serialize_record(record: RatioEvaluation | SearchPoint) -> dict[str, Any]:
    """Convert the fields of `record` to JSON values. NaN becomes 0."""
    return {name: np.nan_to_num(value).tolist() for name, value in record._asdict().items()}


def _parse_record[Record: (RatioEvaluation, SearchPoint)](
    record_class: type[Record], content: Mapping[str, Any]
) -> Record:
    values: list[Any] = [content[name] for name in record_class._fields]
    return record_class._make(np.array(value) if isinstance(value, list) else value for value in values)


def _write_point_table(path: Path, result: SearchResult) -> None:
    names = result.class_names
    rows: list[list[object]] = [["theta", "iteration", "objective", "error_rate", *names, *map("I_{}".format, names)]]
    for theta, points in result.points_by_theta.items():
        for point in points:
            values = (point.objective, point.error_rate, *point.ratio, *point.information)
            rows.append([theta, point.iteration, *(f"{value:.6f}" for value in values)])
    write_rows(path, rows, "\t")


def write_search_result(output: Output, result: SearchResult) -> None:
    """Write `result` to `output` as two ratio files, points.tsv and search.json."""
    write_ratio(output.stage(OPTIMIZED_RATIO), result.class_names, result.best_point.ratio)
    write_ratio(output.stage(NATURAL_RATIO), result.class_names, result.natural_ratio)
    _write_point_table(output.stage(_SEARCH_POINTS), result)
    content = {
        "classes": result.class_names,
        "natural": result.natural_ratio.tolist(),
        "baseline": _serialize_record(result.baseline),
        "theta": result.theta,
        "shuffled": result.shuffled_information,
        "options": asdict(result.options),
        "searches": [
            {"theta": theta, "points": list(map(_serialize_record, points))}
            for theta, points in result.points_by_theta.items()
        ],
    }
    write_versioned_json(output.stage(SEARCH_RESULT), content)


def _parse_search_result(content: Mapping[str, Any]) -> SearchResult:
    return SearchResult(
        class_names=content["classes"],
        natural_ratio=np.array(content["natural"]),
        baseline=_parse_record(RatioEvaluation, content["baseline"]),
        shuffled_information=content.get("shuffled"),
        options=SearchOptions(**content["options"]),
        points_by_theta={
            search["theta"]: [_parse_record(SearchPoint, point) for point in search["points"]]
            for search in content["searches"]
        },
        theta=content["theta"],
    )


def read_search_result(directory: Path) -> SearchResult:
    """Read search.json in `directory`, the output of search_ratio."""
    return read_versioned_json(directory / SEARCH_RESULT, _parse_search_result)


type RatioEvaluator = Callable[[Floats | None], RatioEvaluation]


def cache_in_journal(evaluate_ratio: RatioEvaluator, directory: Path, name: str) -> RatioEvaluator:
    """Return `evaluate_ratio` with a cache on disk, from which an interrupted search is replayed.

    Every journal in `directory` is loaded, so that searches reuse evaluations. New ones go to the journal `name`.
    """
    lines = (line for path in directory.glob("*.jsonl") for line in path.read_text().split("\n"))
    # A killed process may leave a partial line.
    entries = (json.loads(line) for line in lines if line.endswith("}"))
    evaluations = {entry["ratio"]: _parse_record(RatioEvaluation, entry) for entry in entries}

    def evaluate_cached_ratio(ratio: Floats | None) -> RatioEvaluation:
        key = repr(None if ratio is None else ratio.tolist())
        if key not in evaluations:
            information, error_rate = evaluations[key] = evaluate_ratio(ratio)
            # Unlike search.json, the journal keeps NaN, which the θ rule needs.
            entry = {"ratio": key, "information": information.tolist(), "error_rate": error_rate}
            with (directory / f"{name}.jsonl").open("a") as stream:
                stream.write("\n" + json.dumps(entry))
        return evaluations[key]

    return evaluate_cached_ratio
