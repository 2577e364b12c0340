"""The output directory of fit_weights. It is valid for only one set of speaker GMMs."""

from pathlib import Path
from typing import Any

import numpy as np

from spkmi.errors import InputError
from spkmi.gmm.model import DiagGmm
from spkmi.io.kaldi_archive import append_record, read_archive
from spkmi.io.kaldi_gmm import read_gmm, write_gmm
from spkmi.phonetic.frame_classes import EDGE_CLASS
from spkmi.phonetic.frame_weighting import FrameWeighting
from spkmi.phonetic.phone_classes import PhoneClasses
from spkmi.runtime.checksums import compute_checksum, has_checksum
from spkmi.runtime.output import Output
from spkmi.storage.models import GMMS
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

_WEIGHTS, _UBM, _COMPONENT_TABLES = "weights.json", "regions.dubm", "regions.ark"
WEIGHTS_FINGERPRINTS = "weights.speech"


def list_weighting_files(directory: Path) -> list[Path]:
    return [directory / name for name in (_WEIGHTS, _UBM, _COMPONENT_TABLES, WEIGHTS_FINGERPRINTS)]


def write_weighting(output: Output, weighting: FrameWeighting, classes: PhoneClasses, models_directory: Path) -> None:
    """Write `weighting` with its `classes` and the checksum of the GMMs in `models_directory`."""
    write_gmm(output.stage(_UBM), weighting.ubm)
    with output.stage(_COMPONENT_TABLES).open("wb") as archive:
        append_record(archive, "class_chances", weighting.class_probabilities)
        append_record(archive, "impostor_means", weighting.impostor_means)
    content = {
        "classes": [*classes.names, EDGE_CLASS],
        "weights": weighting.weights.tolist(),
        "floor": weighting.floor,
        "offset_scale": weighting.offset_scale,
        "pause_frames": weighting.min_pause_frames,
        "models": compute_checksum(models_directory / GMMS),
        "phones": dict(classes.table),
    }
    write_versioned_json(output.stage(_WEIGHTS), content)


def _validate_weighting(weighting: FrameWeighting, class_count: int, bank: DiagGmm) -> None:
    """Raise ValueError unless `weighting` is finite, and consistent with `class_count` and the models of `bank`."""
    arrays, component_count = (weighting.class_probabilities, weighting.impostor_means), weighting.ubm.size
    actual = [*(array.shape for array in arrays), weighting.weights.shape, weighting.ubm.dim]
    expected = [(component_count, class_count), (component_count, len(bank.weights)), (class_count,), bank.dim]
    if actual != expected:
        raise ValueError(f"expected the array shapes and feature dimension {expected}, got {actual}")
    values = (*arrays, weighting.weights, weighting.floor, weighting.offset_scale)
    if not all(np.isfinite(value).all() for value in values):
        raise ValueError("expected finite values, got NaN or infinity")
    if weighting.min_pause_frames < 1:
        raise ValueError(f"pause_frames must be at least 1, got {weighting.min_pause_frames}")


def read_weighting(directory: Path, models_directory: Path, bank: DiagGmm) -> tuple[FrameWeighting, PhoneClasses]:
    """Read the weighting in `directory`, which must have been fitted to `bank`, the GMMs in `models_directory`."""
    if not (directory / _WEIGHTS).is_file():
        raise InputError(f"{directory / _WEIGHTS} does not exist. Run fit_weights.")

    def parse_weighting(content: dict[str, Any]) -> tuple[FrameWeighting, PhoneClasses]:
        if not has_checksum(models_directory / GMMS, content["models"]):
            raise InputError(
                f"{directory} was fitted to other models than {models_directory / GMMS}. Run fit_weights again."
            )
        tables = dict(read_archive(directory / _COMPONENT_TABLES))
        weighting = FrameWeighting(
            ubm=read_gmm(directory / _UBM),
            class_probabilities=tables["class_chances"],
            impostor_means=tables["impostor_means"],
            weights=np.array(content["weights"], float),
            floor=float(content["floor"]),
            offset_scale=float(content["offset_scale"]),
            min_pause_frames=int(content["pause_frames"]),
        )
        class_table = {str(phone): str(name) for phone, name in dict(content["phones"]).items()}
        classes = PhoneClasses(class_table, f"the class table that fit_weights stored in {directory}")
        _validate_weighting(weighting, len(classes.names) + 1, bank)
        return weighting, classes

    return read_versioned_json(directory / _WEIGHTS, parse_weighting)
