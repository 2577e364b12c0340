"""The output of choose_normalization: the method for the recipe, and the figures behind it for the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from spkmi.io.text_tables import write_rows
from spkmi.runtime.output import Output
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

CHOICE_FILE = "choice.json"


class NormalizationChoice(NamedTuple):
    """The content of choice.json. The field names are its keys."""

    method: str
    eers: Mapping[str, float]  # in percent, by method; empty if too few speakers have two sessions
    speaker_count: int
    target_count: int

    def describe_evidence(self) -> str:
        """Return a clause with the reason for `method`."""
        if not self.eers:
            return "too few background speakers have two sessions for a comparison"
        eers = " and ".join(f"{eer:.1f}% with {method}" for method, eer in self.eers.items())
        effect = "does not clearly raise" if self.method == "cmvn" else "clearly raises"
        return (
            f"CMVN, which removes channel effects, {effect} the EER of cross-session trials: {eers}, "
            f"on {self.target_count:,} target trials of {self.speaker_count} background speakers"
        )


def write_normalization_choice(output: Output, choice: NormalizationChoice) -> None:
    write_versioned_json(output.stage(CHOICE_FILE), choice._asdict())
    write_rows(output.stage("method"), [[choice.method]])


def read_normalization_choice(directory: Path) -> NormalizationChoice:
    return read_versioned_json(
        directory / CHOICE_FILE,
        lambda content: NormalizationChoice(*(content[key] for key in NormalizationChoice._fields)),
    )
