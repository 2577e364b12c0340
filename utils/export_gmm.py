#!/usr/bin/env python3
"""Write one speaker's model as a Kaldi diagonal GMM."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spkmi.backend.interface import BackendSettings
from spkmi.backend.registry import LLR
from spkmi.errors import InputError, format_names
from spkmi.gmm.model import DiagGmm
from spkmi.io.kaldi_gmm import read_gmm, write_gmm
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.storage.models import GMMS, MEANS, UBM, BackendDirectory, read_speaker_gmms


@dataclass(frozen=True, kw_only=True)
class ExportGmmOptions(CommandOptions):
    models_directory: Path = argument("output directory of adapt_map or train_speaker_gmms")
    speaker: str = argument("name of the model")
    gmm: Path = argument("output file")
    overwrite: bool = overwrite_option()


def _read_models(directory: Path) -> dict[str, DiagGmm]:
    """Read the GMM of each speaker in the model `directory`."""
    if (directory / GMMS).is_file():
        names, bank = read_speaker_gmms(directory)
        return dict(zip(names, map(DiagGmm, bank.weights, bank.means, bank.variances, strict=True), strict=True))
    ubm = read_gmm(directory / UBM)
    models = BackendDirectory.open(directory, BackendSettings(method=LLR)).read_models()
    return {name: replace(ubm, means=means) for name, means in models.items()}


def _write_model(options: ExportGmmOptions, output: Output) -> str:
    models = _read_models(options.models_directory)
    if options.speaker not in models:
        raise InputError(
            f"`speaker` must be a model of {options.models_directory} ({format_names(models)}), got {options.speaker}"
        )
    gmm = models[options.speaker]
    write_gmm(output.stage(options.gmm.name), gmm)
    return f"{options.speaker}: {gmm.size} Gaussians × {gmm.dim}"


def export_gmm(options: ExportGmmOptions) -> str:
    directory, path = options.models_directory, options.gmm
    archives = [directory / MEANS, directory / GMMS]
    output = Output(path.parent, "export_gmm", options, [directory / UBM], archives, name=path.name)
    return output.make(partial(_write_model, options, output))


if __name__ == "__main__":
    cli.run_command(export_gmm, ExportGmmOptions, __doc__)
