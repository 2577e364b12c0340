#!/usr/bin/env python3
"""Write a directory that reproduces calibrated scores on audio files, for enroll, verify, recognize and explain.

The scores' metadata names their front ends, UBMs, NAP matrices and cohorts.
"""

import shutil
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from spkmi.errors import InputError
from spkmi.evaluation.verification_metrics import format_calibration_metrics
from spkmi.inference.packaged_system import SYSTEM_FILE, SYSTEM_FORMAT, format_subsystem_name
from spkmi.inference.subsystem import COHORT_FILE, NAP_FILE, require_extractor
from spkmi.pipeline.cohort import Cohort
from spkmi.runtime import cli
from spkmi.runtime.checksums import has_checksum
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, overwrite_option
from spkmi.runtime.output import Output
from spkmi.storage.features import Features
from spkmi.storage.models import BackendDirectory, get_backend_paths
from spkmi.storage.quantized_matrices import quantize_cohort, quantize_nap
from spkmi.storage.score_metadata import SubsystemMetadata, get_metadata_path, read_score_metadata
from spkmi.storage.versioned_json import write_versioned_json


@dataclass(frozen=True, kw_only=True)
class PackageSystemOptions(CommandOptions):
    scores: Path = argument("output file of calibrate_scores")
    system: Path = argument("output directory")
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _open_models(subsystem: SubsystemMetadata, scores_path: Path) -> BackendDirectory:
    """Open the models of `subsystem`. Raise InputError unless they can reproduce its scores in `scores_path`."""
    for path, recorded_checksum in subsystem.checksums.items():
        if not has_checksum(Path(path), recorded_checksum):
            raise InputError(
                f"{path} has changed or been deleted since {scores_path} was written. Score and calibrate again."
            )
    directory = BackendDirectory.open(Path(subsystem.models_directory), subsystem.backend_settings)
    require_extractor(directory.transform.spec, directory.path)
    if not subsystem.has_training_vad:
        raise InputError(
            f"{scores_path} is of features with another VAD than {directory.path}. Use one --deviations for all data."
        )
    if (norm := subsystem.norm) and (norm.uses_cohort_pairs or not directory.backend.has_vectors):
        raise InputError(
            f"a system stores only its cohort's vectors, which cannot reproduce {norm.method}-norm of "
            f"{directory.settings.method} scores. "
            "Use score_trials --method cosine with z-, t-, s- or as-norm, or no normalisation."
        )
    return directory


def _write_subsystem(
    name: str, subsystem: SubsystemMetadata, directory: BackendDirectory, jobs: Jobs, output: Output
) -> dict[str, Any]:
    """Write `subsystem`, with its models in `directory`, to the subdirectory `name`. Return its system.json entry."""
    for path in get_backend_paths(directory.path, directory.settings.method):
        shutil.copyfile(path, output.stage(f"{name}/{path.name}"))
    if subsystem.nap_directory:
        nap_matrix = directory.read_nap(Path(subsystem.nap_directory))
        quantize_nap(nap_matrix).save(output.stage(f"{name}/{NAP_FILE}"))
        directory = directory.apply_nap(nap_matrix)
    if subsystem.norm and subsystem.cohort_vectors_path:
        shutil.copyfile(subsystem.cohort_vectors_path, output.stage(f"{name}/{COHORT_FILE}"))
    elif subsystem.norm:
        background = Features.open(Path(subsystem.cohort_directory))
        cohort = Cohort.from_features(background, directory, subsystem.max_cohort_size)
        vectors = directory.backend.create_bank(cohort.enroll_segments(directory.backend, jobs), cohort.size)
        quantize_cohort(vectors).save(output.stage(f"{name}/{COHORT_FILE}"))
    return {
        **asdict(subsystem.backend_settings),
        "norm": subsystem.norm and asdict(subsystem.norm),
        "has_sessions": bool(subsystem.nap_directory),
    }


def _write_system(options: PackageSystemOptions, output: Output) -> str:
    metadata = read_score_metadata(options.scores)
    if not (metadata.calibration and metadata.subsystems):
        raise InputError(
            f"{options.scores} has no metadata of a calibrated system. "
            "Create it with score_trials, optionally normalize_scores, and then calibrate_scores."
        )
    directories = [_open_models(subsystem, options.scores) for subsystem in metadata.subsystems]
    entries = [
        _write_subsystem(format_subsystem_name(index), subsystem, directory, options.jobs.bind_output(output), output)
        for index, (subsystem, directory) in enumerate(zip(metadata.subsystems, directories, strict=True))
    ]
    content = {"parts": entries, "calibration": asdict(metadata.calibration), "held_out": metadata.held_out_metrics}
    write_versioned_json(output.stage(SYSTEM_FILE), content, SYSTEM_FORMAT)
    metrics_summary = (
        f"held-out {format_calibration_metrics(metadata.held_out_metrics)}"
        if metadata.held_out_metrics
        else "no held-out metrics"
    )
    return f"{options.system} reproduces {options.scores}; {metrics_summary}"


def package_system(options: PackageSystemOptions) -> str:
    output = Output(options.system, "package_system", options, [options.scores, get_metadata_path(options.scores)])
    return output.make(partial(_write_system, options, output))


if __name__ == "__main__":
    cli.run_command(package_system, PackageSystemOptions, __doc__)
