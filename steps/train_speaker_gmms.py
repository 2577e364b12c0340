#!/usr/bin/env python3
"""Train one diagonal GMM for each speaker, by EM from randomly selected frames."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.speaker_models import SpeakerGmmOptions
from spkmi.pipeline.column_selection import ColumnSelectionOptions
from spkmi.pipeline.frame_sources import open_modeling_features
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.pipeline.train_speaker_gmms import train_bank
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.storage.features import Features
from spkmi.storage.fingerprints import write_fingerprints
from spkmi.storage.models import GMMS_FINGERPRINTS, write_speaker_gmms, write_transform
from spkmi.validation.fingerprint_matching import compute_fingerprints


@dataclass(frozen=True, kw_only=True)
class TrainSpeakerGmmsOptions(CommandOptions):
    data: Path = argument("data directory with the training features")
    models_directory: Path = argument("output directory")
    gmms: SpeakerGmmOptions = option_group(SpeakerGmmOptions)
    column_selection: ColumnSelectionOptions = option_group(ColumnSelectionOptions)
    feats: str = feats_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _write_models(
    options: TrainSpeakerGmmsOptions, features: Features, transform: FeatureTransform, output: Output
) -> str:
    write_transform(output, transform)
    speakers, bank = train_bank(features, transform, options.gmms, options.jobs.bind_output(output))
    write_speaker_gmms(output, speakers, bank)
    write_fingerprints(output.stage(GMMS_FINGERPRINTS), compute_fingerprints(features, transform, options.jobs))
    for speaker in sorted(set(features.data.read_no_speech().values()).difference(speakers)):
        log.warning("speaker %s has no frames, and gets no model", speaker)
    return f"{len(speakers)} models of {bank.size} Gaussians × {bank.dim} from {features.frame_count} frames"


def train_speaker_gmms(options: TrainSpeakerGmmsOptions) -> str:
    directory = options.models_directory
    with open_feature_source(options.data, options.feats, directory) as data:
        features = open_modeling_features(data)
        transform = options.column_selection.make_transform(features.spec)
        recorded = {"options": options, "transform": transform.to_json()}
        output = Output(
            directory, "train_speaker_gmms", recorded, features.tables(), features.archives, overwrite=options.overwrite
        )
        return features.make_output(output, partial(_write_models, options, features, transform, output))


if __name__ == "__main__":
    cli.run_command(train_speaker_gmms, TrainSpeakerGmmsOptions, __doc__)
