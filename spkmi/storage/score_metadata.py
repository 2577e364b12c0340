"""The metadata beside a score file, from which package_system reproduces the scores on new audio."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from spkmi.backend.calibration import Calibration
from spkmi.backend.interface import BackendSettings
from spkmi.backend.registry import get_backend_class
from spkmi.backend.score_normalization import ScoreNorm
from spkmi.runtime.checksums import compute_checksum, has_checksum
from spkmi.runtime.output import Output
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json


@dataclass(frozen=True, kw_only=True)
class SubsystemMetadata:
    """One run of score_trials, and the normalisation that followed it. Paths are absolute, or empty."""

    models_directory: str
    dim: int
    backend_settings: BackendSettings
    has_training_vad: bool  # whether the data had the VAD of the training features, which a packaged system applies
    nap_directory: str
    cohort_directory: str
    max_cohort_size: int
    cohort_vectors_path: str  # set for an augmented cohort, whose features are not stored
    checksums: dict[str, str | None]  # of the files from which a system is packaged; empty in 0.1.0's metadata
    norm: ScoreNorm | None = None

    def has_same_scale(self, other: SubsystemMetadata) -> bool:
        """Return whether the scores of `other` can share a calibration with these, whichever speakers they are of."""
        parameter_file = get_backend_class(self.backend_settings.method).parameter_file
        parameter_checksums = {
            subsystem.checksums.get(str(Path(subsystem.models_directory, parameter_file).resolve()))
            for subsystem in (self, other)
        }
        return (
            len(parameter_checksums - {None}) <= 1
            and (self.dim, self.backend_settings, self.norm) == (other.dim, other.backend_settings, other.norm)
            and bool(self.nap_directory) == bool(other.nap_directory)
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "models": self.models_directory,
            "dim": self.dim,
            **asdict(self.backend_settings),
            "has_ubms_vad": self.has_training_vad,
            "sessions": self.nap_directory,
            "cohort": self.cohort_directory,
            "num_pieces": self.max_cohort_size,
            "norm": self.norm and asdict(self.norm),
            "checksums": self.checksums,
            "cohort_vectors": self.cohort_vectors_path,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> SubsystemMetadata:
        return cls(
            models_directory=content["models"],
            dim=content["dim"],
            backend_settings=BackendSettings.from_json(content),
            has_training_vad=content["has_ubms_vad"],
            nap_directory=content["sessions"],
            cohort_directory=content["cohort"],
            max_cohort_size=content["num_pieces"],
            cohort_vectors_path=content.get("cohort_vectors", ""),
            checksums=content.get("checksums", {}),
            norm=ScoreNorm(**content["norm"]) if content["norm"] else None,
        )


@dataclass(frozen=True)
class ScoreMetadata:
    # Empty if another program produced any of the scores.
    subsystems: list[SubsystemMetadata] = field(default_factory=list)
    calibration: Calibration | None = None
    held_out_metrics: dict[str, float] = field(default_factory=dict)

    @property
    def uncalibrated_subsystem(self) -> SubsystemMetadata | None:
        return self.subsystems[0] if self.subsystems and not self.calibration else None


def get_metadata_path(scores_path: Path) -> Path:
    return scores_path.with_name(f"{scores_path.name}.json")


def write_score_metadata(output: Output, scores_name: str, metadata: ScoreMetadata) -> None:
    """Write `metadata` for the score file that is staged in `output` as `scores_name`."""
    content = {
        "scores": compute_checksum(output.stage(scores_name)),
        "parts": [subsystem.to_json() for subsystem in metadata.subsystems],
        "calibration": metadata.calibration and asdict(metadata.calibration),
        "held_out": metadata.held_out_metrics,
    }
    write_versioned_json(output.stage(get_metadata_path(Path(scores_name)).name), content)


def read_score_metadata(scores_path: Path) -> ScoreMetadata:
    """Read the metadata of `scores_path`. It is empty if there is none, or if the scores have changed since."""

    def parse_metadata(content: dict[str, Any]) -> ScoreMetadata:
        if not has_checksum(scores_path, content["scores"]):
            return ScoreMetadata()
        calibration = content["calibration"] and Calibration.from_json(content["calibration"])
        return ScoreMetadata(
            list(map(SubsystemMetadata.from_json, content["parts"])), calibration, dict(content["held_out"])
        )

    path = get_metadata_path(scores_path)
    return read_versioned_json(path, parse_metadata) if path.is_file() else ScoreMetadata()
