"""The adapt_map step: enrolment features to speaker models."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.arrays import Floats
from spkmi.backend.interface import AnyBackend, BackendSettings
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.adaptation import MapOptions
from spkmi.io import kaldi_scp
from spkmi.io.kaldi_archive import append_record
from spkmi.pipeline.frame_sources import open_modeling_features
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.storage.features import Features, load_frames
from spkmi.storage.fingerprints import write_fingerprints
from spkmi.storage.models import (
    FEATURE_TRANSFORM,
    MEANS,
    MEANS_FINGERPRINTS,
    BackendDirectory,
    detect_method,
    get_backend_paths,
    write_transform,
)
from spkmi.validation.compatibility import get_validated_transform
from spkmi.validation.fingerprint_matching import compute_fingerprints


@dataclass(frozen=True, kw_only=True)
class AdaptMapOptions(CommandOptions):
    ubm_directory: Path = argument("directory with a final.dubm, from train_ubm or Kaldi")
    data: Path = argument("data directory with normalised enrolment features; each speaker of utt2spk gets a model")
    models_directory: Path = argument("output directory")
    map: MapOptions = option_group(MapOptions)
    feats: str = feats_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _enroll_speaker(backend: AnyBackend, transform: FeatureTransform, shards: list[list[kaldi_scp.Entry]]) -> Floats:
    return backend.compute_model(load_frames(entries, transform) for entries in shards)


def _write_models(options: AdaptMapOptions, settings: BackendSettings, features: Features, output: Output) -> str:
    source = BackendDirectory.open(options.ubm_directory, settings)
    transform = get_validated_transform(source.transform, source.backend.feature_distribution, features, source.path)
    if options.models_directory.resolve() != source.path.resolve():
        shutil.copyfile(source.parameter_path, output.stage(source.parameter_path.name))
        # A UBM from Kaldi does not describe its features, but the enrolment data may.
        write_transform(output, source.transform if (source.path / FEATURE_TRANSFORM).is_file() else transform)

    shards_by_speaker = features.make_speaker_shards()
    silent_speakers = sorted(set(features.data.read_no_speech().values()) - shards_by_speaker.keys())
    enroll_speaker = partial(_enroll_speaker, source.backend, transform)
    with source.stage_derived_file(output, MEANS, relevance=settings.relevance).open("wb") as archive:
        models = options.jobs.bind_output(output).map(enroll_speaker, list(shards_by_speaker.values()), "MAP")
        for model, speaker in zip(models, shards_by_speaker, strict=True):
            append_record(archive, speaker, model)
        for speaker in silent_speakers:
            log.warning("%s has no speech, so its trials get a neutral score", speaker)
            append_record(archive, speaker, source.silent_model)
    write_fingerprints(output.stage(MEANS_FINGERPRINTS), compute_fingerprints(features, transform, options.jobs))
    model_count = len(shards_by_speaker) + len(silent_speakers)
    return f"{model_count} models from {features.frame_count} frames; {len(silent_speakers)} without speech"


def adapt_map(options: AdaptMapOptions) -> str:
    settings = BackendSettings(method=detect_method(options.ubm_directory), relevance=options.map.relevance)
    with open_feature_source(options.data, options.feats, options.models_directory) as data:
        features = open_modeling_features(data)
        inputs = [*get_backend_paths(options.ubm_directory, settings.method), *features.tables()]
        output = Output(options.models_directory, "adapt_map", options, inputs, features.archives)
        return features.make_output(output, partial(_write_models, options, settings, features, output))
