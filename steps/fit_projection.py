#!/usr/bin/env python3
"""Fit PCA or LDA, as a control for feature selection.

Writes transform.mat, best row first, for the --transform option of other steps or for Kaldi's transform-feats.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.ubm import UbmOptions
from spkmi.io import kaldi_scp
from spkmi.io.kaldi_archive import write_array
from spkmi.pipeline.frame_sources import check_multiple_speakers, open_modeling_features
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.pipeline.ubm_training import fit_ubm
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.selection.projection import ClassScatter, ProjectionOptions, fit_lda, fit_pca
from spkmi.storage.features import Features
from spkmi.storage.rankings import TRANSFORM


@dataclass(frozen=True, kw_only=True)
class FitProjectionOptions(CommandOptions):
    data: Path = argument("data directory with normalised features of background speakers")
    output_directory: Path = argument("output directory")
    projection: ProjectionOptions = option_group(ProjectionOptions)
    feats: str = feats_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _compute_speaker_scatter(gmm: DiagGmm, shards: Sequence[list[kaldi_scp.Entry]]) -> ClassScatter:
    return ClassScatter.from_speaker(gmm, map(kaldi_scp.load_concatenated, shards))


def _write_projection(options: FitProjectionOptions, features: Features, output: Output) -> str:
    path, projection = output.stage(TRANSFORM), options.projection
    is_lda = projection.method == "lda"
    if is_lda:
        check_multiple_speakers(features)
    ubm_options = UbmOptions(num_gauss=projection.num_gauss if is_lda else 1, seed=projection.seed)
    gmm, _ = fit_ubm(features, FeatureTransform(features.spec), None, ubm_options, options.jobs, output)
    speaker_shards = list(features.make_speaker_shards().values())
    scatter = options.jobs.bind_output(output).sum(partial(_compute_speaker_scatter, gmm), speaker_shards, "scatter")
    with path.open("wb") as stream:
        write_array(stream, fit_lda(scatter) if is_lda else fit_pca(scatter))
    return f"{projection.method.upper()} of {gmm.dim} features on {len(speaker_shards)} speakers"


def fit_projection(options: FitProjectionOptions) -> str:
    with open_feature_source(options.data, options.feats, options.output_directory) as data:
        features = open_modeling_features(data)
        output = Output(options.output_directory, "fit_projection", options, features.tables(), features.archives)
        return features.make_output(output, partial(_write_projection, options, features, output))


if __name__ == "__main__":
    cli.run_command(fit_projection, FitProjectionOptions, __doc__)
