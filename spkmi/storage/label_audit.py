"""audit.json, in which audit_labels stores the suspect speaker labels for its warning and for the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from spkmi.errors import format_names
from spkmi.runtime.output import Output
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

AUDIT_FILE = "audit.json"
_MAX_LISTED_SUSPECTS = 10


class SuspectSession(NamedTuple):
    """A session that may be under the wrong speaker. Scores are in standard deviations above the impostors' median."""

    session: str
    speaker: str
    score: float  # against the other sessions of `speaker`
    matching_speaker: str  # empty if no other speaker matches
    matching_score: float  # against the nearest other speaker


class SuspectPair(NamedTuple):
    """Two speaker ids that may be one person."""

    first_speaker: str
    second_speaker: str
    score: float


class LabelAudit(NamedTuple):
    """The content of audit.json. The field names are its keys."""

    unit: str  # "session", "recording" or "utterance"
    unit_count: int
    speaker_count: int
    target_score: float | None  # the median; None if the scores separate the speakers too weakly for an audit
    sessions: Sequence[SuspectSession] = ()
    pairs: Sequence[SuspectPair] = ()

    def describe_suspects(self) -> str:
        """Return sentences that name the suspects, or "" if there are none."""
        sessions = [
            f"{suspect.session} (under {suspect.speaker}, "
            + (f"but scores as {suspect.matching_speaker})" if suspect.matching_speaker else "but does not match)")
            for suspect in self.sessions
        ]
        pairs = [f"{pair.first_speaker} and {pair.second_speaker}" for pair in self.pairs]
        names_by_title = {
            f"Suspect {self.unit}s, possibly under the wrong speaker": sessions,
            "Suspect pairs, possibly one person under two names": pairs,
        }
        return " ".join(
            f"{title}: {format_names(names, _MAX_LISTED_SUSPECTS)}." for title, names in names_by_title.items() if names
        )


def write_audit(output: Output, audit: LabelAudit) -> None:
    sessions, pairs = [suspect._asdict() for suspect in audit.sessions], [pair._asdict() for pair in audit.pairs]
    write_versioned_json(output.stage(AUDIT_FILE), audit._asdict() | {"sessions": sessions, "pairs": pairs})


def _parse_audit(content: dict[str, Any]) -> LabelAudit:
    return LabelAudit(*(content[key] for key in LabelAudit._fields))._replace(
        sessions=[SuspectSession(**row) for row in content["sessions"]],
        pairs=[SuspectPair(**row) for row in content["pairs"]],
    )


def read_audit(directory: Path) -> LabelAudit:
    return read_versioned_json(directory / AUDIT_FILE, _parse_audit)
