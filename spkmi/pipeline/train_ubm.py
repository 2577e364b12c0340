"""The train_ubm step: background features to a universal background model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.ubm import UbmOptions, fit_embedding_gaussian
from spkmi.io.kaldi_gmm import read_gmm, write_gmm
from spkmi.pipeline.column_selection import ColumnSelectionOptions
from spkmi.pipeline.frame_sources import open_modeling_features
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.pipeline.ubm_training import fit_ubm
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.features import Features, load_frames
from spkmi.storage.models import UBM, read_transform, write_transform


@dataclass(frozen=True, kw_only=True)
class TrainUbmOptions(CommandOptions):
    data: Path = argument("data directory with normalised features of background speakers")
    ubm_directory: Path = argument("output directory")
    ubm: UbmOptions = option_group(UbmOptions)
    selection: ColumnSelectionOptions = option_group(ColumnSelectionOptions)
    init: Path | None = option(None, "initial GMM, or one whose marginal is used; its size is the default --num-gauss")
    feats: str = feats_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()

    @classmethod
    def get_dependent_defaults(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return {"num_gauss": read_gmm(values["init"]).size} if "init" in values else {}


def _read_initial_gmm(path: Path, transform: FeatureTransform, max_size: int) -> DiagGmm:
    """Read the GMM at `path`. A UBM of train_ubm on a superset of the columns of `transform` is marginalised."""
    gmm, spec = read_gmm(path), transform.output_spec
    if path.name == UBM and gmm.dim > spec.dim:
        initial_transform = read_transform(path.parent, gmm.dim)
        initial_names = initial_transform.output_spec.names
        if initial_transform.spec.find_conflict(transform.spec) is None and set(spec.names) <= set(initial_names):
            gmm = gmm.select_dimensions([initial_names.index(name) for name in spec.names])
    if gmm.dim != spec.dim or gmm.size > max_size:
        raise InputError(
            f"{path}: expected at most {max_size} Gaussians of {spec.dim} dimensions, got {gmm.size} Gaussians of "
            f"{gmm.dim} dimensions. Correct `num_gauss` or the columns."
        )
    return gmm


def _write_ubm(
    options: TrainUbmOptions,
    features: Features,
    transform: FeatureTransform,
    initial_gmm: DiagGmm | None,
    output: Output,
) -> str:
    write_transform(output, transform)
    path = output.stage(UBM)
    if options.ubm.num_gauss == 1 and features.frame_count == len(features.entries):  # one vector for each utterance
        speaker_vectors = [load_frames(entries, transform) for entries in features.group_entries_by_speaker().values()]
        write_gmm(path, fit_embedding_gaussian(speaker_vectors, options.ubm.variance_floor))
        return f"the mean and the scale of {features.frame_count} vectors of {transform.output_spec.dim} dimensions"
    gmm, log_likelihood = fit_ubm(features, transform, initial_gmm, options.ubm, options.jobs, output)
    write_gmm(path, gmm)
    return (
        f"{gmm.size} Gaussians × {gmm.dim} on {features.frame_count} frames; log-likelihood "
        f"{log_likelihood:.4f} per frame"
    )


def train_ubm(options: TrainUbmOptions) -> str:
    """Train a UBM on `options.data`, and write it with its feature transform to `options.ubm_directory`."""
    with open_feature_source(options.data, options.feats, options.ubm_directory) as data:
        features = open_modeling_features(data)
        transform = options.selection.make_transform(features.spec)
        initial_gmm = _read_initial_gmm(options.init, transform, options.ubm.num_gauss) if options.init else None
        inputs = [*features.tables(), *([options.init] if options.init else [])]
        # The transform is recorded instead of `selection`, so a new ranking with the same top columns retrains nothing.
        recorded = {"ubm": options.ubm, "view": transform.to_json()}
        output = Output(
            options.ubm_directory, "train_ubm", recorded, inputs, features.archives, overwrite=options.overwrite
        )
        return features.make_output(output, partial(_write_ubm, options, features, transform, initial_gmm, output))
