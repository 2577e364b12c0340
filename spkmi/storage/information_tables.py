"""The output directory of measure_information: TSV tables, and the same values as JSON for the recipes' reports."""

import json
from collections.abc import Iterable, Sequence
from math import inf, isnan, nan
from pathlib import Path
from typing import Any, NamedTuple

from spkmi.information.estimation import InformationEstimate
from spkmi.information.phones import PhoneEstimate, PhoneTables
from spkmi.io.text_tables import write_rows
from spkmi.runtime.output import Output
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

MEASUREMENT = "measurement.json"
INSUFFICIENT_DATA_NOTE = "too little data"
_CHANNEL_NOTE = "includes the channel"
_PHONE_HEADER = tuple(
    name + suffix for name in ("natural", "compensated") for suffix in ("", "_low", "_high", "_shuffled")
)


class InformationMeasurement(NamedTuple):
    features: list[InformationEstimate]
    groups: list[InformationEstimate]
    phone_tables: PhoneTables | None
    bands: dict[str, list[InformationEstimate]]  # for all speech and for each phone class, if the features have bands
    speaker_count: int
    has_sessions: bool
    sample_frames: int
    normalization: str = "none"  # the method of normalize_feats
    has_relative_levels: bool = False  # whether log energies are relative to their recording's level
    undefined_values: str = ""  # sentences on the masked values, if there are any


def get_note(bits: float, has_sessions: bool) -> str:
    """Return the note for a row with `bits`, which may be empty."""
    return INSUFFICIENT_DATA_NOTE if isnan(bits) else "" if has_sessions else _CHANNEL_NOTE


def _get_sort_key(estimate: InformationEstimate) -> float:
    return -estimate.bits if estimate.is_measured else inf


def sort_estimates(estimates: Iterable[InformationEstimate]) -> list[InformationEstimate]:
    """Sort `estimates` by descending bits, with the unmeasured ones last."""
    return sorted(estimates, key=_get_sort_key)


def sort_phone_estimates(estimates: Iterable[PhoneEstimate]) -> list[PhoneEstimate]:
    """Sort `estimates` by descending bits in equal amounts, with the unmeasured ones last."""
    return sorted(estimates, key=lambda estimate: _get_sort_key(estimate.equal))


def _format_bit_values(estimate: InformationEstimate) -> list[str]:
    return ["NaN" if isnan(value) else f"{value:z.4f}" for value in estimate.bit_values]


def _format_phone_cells(estimate: PhoneEstimate) -> list[str]:
    assert estimate.compensated, "only stored results of older releases have no compensated estimate"
    return [*_format_bit_values(estimate.natural), *_format_bit_values(estimate.compensated)]


def _write_table(
    path: Path,
    rows: Iterable[tuple[InformationEstimate, Sequence[str]]],
    has_sessions: bool,
    extra_header: Sequence[str] = (),
) -> None:
    """Write `rows`, each an estimate and its cells under `extra_header`. A note column is added if a row needs it."""
    lines = [[*InformationEstimate._fields, *extra_header, "note"]]
    for estimate, extra_cells in rows:
        note = get_note(estimate.bits, has_sessions)
        lines.append([estimate.name, *_format_bit_values(estimate), str(estimate.samples), *extra_cells, note])
    has_note_column = any(line[-1] for line in lines[1:])
    write_rows(path, (line if has_note_column else line[:-1] for line in lines), "\t")


def write_measurement(output: Output, measurement: InformationMeasurement) -> None:
    has_sessions, phone_tables = measurement.has_sessions, measurement.phone_tables
    for name, estimates in (("features.tsv", measurement.features), ("groups.tsv", measurement.groups)):
        _write_table(output.stage(name), ((estimate, ()) for estimate in estimates), has_sessions)
    if phone_tables:
        for name, table in (("phones.tsv", phone_tables.phones), ("classes.tsv", phone_tables.classes)):
            rows = ((estimate.equal, _format_phone_cells(estimate)) for estimate in sort_phone_estimates(table))
            _write_table(output.stage(name), rows, has_sessions, _PHONE_HEADER)
    if measurement.bands:
        rows = ((estimate, [name]) for name, estimates in measurement.bands.items() for estimate in estimates)
        _write_table(output.stage("bands.tsv"), rows, has_sessions, ["class"])
    content = {
        "features": measurement.features,
        "groups": measurement.groups,
        "sounds": phone_tables and phone_tables._asdict(),
        "bands": measurement.bands,
        "speakers": measurement.speaker_count,
        "has_sessions": has_sessions,
        "sample_frames": measurement.sample_frames,
        "normalized": measurement.normalization,
        "has_relative_levels": measurement.has_relative_levels,
        "undefined_values": measurement.undefined_values,
    }
    # Standard JSON has no NaN, so it becomes null.
    write_versioned_json(output.stage(MEASUREMENT), json.loads(json.dumps(content), parse_constant=lambda _: None))


def _parse_estimates(rows: Iterable[Sequence[Any]]) -> list[InformationEstimate]:
    return [InformationEstimate._make(nan if value is None else value for value in row) for row in rows]


def _parse_phone_tables(content: dict[str, Any]) -> PhoneTables:
    phones, classes = ([PhoneEstimate(*_parse_estimates(row)) for row in content[key]] for key in ("phones", "classes"))
    return PhoneTables(phones, classes, content["tokens_per_sample"], content["phones_per_passage"])


def _parse_measurement(content: dict[str, Any]) -> InformationMeasurement:
    return InformationMeasurement(
        _parse_estimates(content["features"]),
        _parse_estimates(content["groups"]),
        _parse_phone_tables(content["sounds"]) if content["sounds"] else None,
        {name: _parse_estimates(rows) for name, rows in content["bands"].items()},
        speaker_count=content["speakers"],
        has_sessions=content["has_sessions"],
        sample_frames=content["sample_frames"],
        normalization=content["normalized"],
        has_relative_levels=content.get("has_relative_levels", False),
        undefined_values=content.get("undefined_values", ""),
    )


def read_measurement(directory: Path) -> InformationMeasurement:
    return read_versioned_json(directory / MEASUREMENT, _parse_measurement)
