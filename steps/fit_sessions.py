#!/usr/bin/env python3
"""Fit a NAP matrix for score_trials --sessions: the principal directions of within-speaker variation.

With utt2session, only the variation between a speaker's sessions is used.
"""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from spkmi.arrays import Ints
from spkmi.backend.interface import BackendSettings
from spkmi.backend.vectors import NapOptions, fit_nap, stack_vectors
from spkmi.dsp.augmentation import Augmentation
from spkmi.errors import InputError
from spkmi.gmm.adaptation import MapOptions
from spkmi.io.kaldi_archive import write_array
from spkmi.pipeline.cohort import Cohort, CohortOptions
from spkmi.pipeline.frame_sources import open_modeling_features
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.pipeline.make_feats import extract_augmented_features, list_audio_files
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.features import Features
from spkmi.storage.fingerprints import write_fingerprints
from spkmi.storage.models import NAP_FINGERPRINTS, NAP_MATRIX, BackendDirectory, detect_method, get_backend_paths
from spkmi.validation.fingerprint_matching import compute_fingerprints


@dataclass(frozen=True, kw_only=True)
class FitSessionsOptions(CommandOptions):
    ubm_directory: Path = argument("directory with a final.dubm, from train_ubm or Kaldi")
    data: Path = argument("normalised features of background speakers, preferably with several sessions each")
    output_directory: Path = argument("output directory", metavar="dir")
    copies: Path | None = option(None, "augmented data of the same speakers, as from make_feats --random-room true")
    random_room: bool = option(
        False, "use such copies without storing them; for <data> from make_feats --normalization"
    )
    nap: NapOptions = option_group(NapOptions)
    segmentation: CohortOptions = option_group(CohortOptions)
    map: MapOptions = option_group(MapOptions)
    feats: str = feats_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _compute_session_indices(feature_sets: list[Features], cohorts: list[Cohort]) -> Ints | None:
    """Return the session index of each segment of `cohorts`, or None if any is unknown.

    An augmented copy, which is in another of `feature_sets`, counts as another session.
    """
    tables = [features.data.read_sessions() for features in feature_sets]
    if not all(tables):
        return None
    sessions = [
        f"{index} {tables[index][segment.key]}" for index, cohort in enumerate(cohorts) for segment in cohort.segments
    ]
    return np.unique(sessions, return_inverse=True)[1]


def _write_nap(
    options: FitSessionsOptions, settings: BackendSettings, feature_sets: list[Features], output: Output
) -> str:
    directory, jobs = BackendDirectory.open(options.ubm_directory, settings), options.jobs
    if options.random_room:
        copies_directory = output.get_scratch_directory() / "augmented"
        copies = extract_augmented_features(feature_sets[0], Augmentation(random_room=True), copies_directory, jobs)
        feature_sets = [*feature_sets, copies]
    cohorts = [Cohort.from_features(features, directory, options.segmentation.num_pieces) for features in feature_sets]
    if any(set(cohorts[0].speakers).isdisjoint(cohort.speakers) for cohort in cohorts):
        raise InputError(
            f"`copies` {options.copies} shares no speaker with {options.data}. Keep the speaker ids in augmented data."
        )
    speakers, speaker_indices = np.unique([name for cohort in cohorts for name in cohort.speakers], return_inverse=True)
    models = chain.from_iterable(
        cohort.enroll_segments(directory.backend, jobs.bind_output(output)) for cohort in cohorts
    )
    vectors = stack_vectors(map(directory.backend.embed_model, models), len(speaker_indices))
    session_indices = _compute_session_indices(feature_sets, cohorts)
    nap_matrix = fit_nap(vectors, speaker_indices, options.nap.num_directions, session_indices)
    if not len(nap_matrix):
        log.warning("%s has no within-speaker variation, so NAP has rank 0. Add speech for each speaker.", options.data)
    with directory.stage_derived_file(output, NAP_MATRIX).open("wb") as stream:
        # Rank 0 becomes a row of zeros, because a Kaldi matrix cannot be empty.
        write_array(stream, nap_matrix if len(nap_matrix) else np.zeros((1, nap_matrix.shape[1])))
    fingerprints = (
        compute_fingerprints(features, cohort.transform, jobs)
        for features, cohort in zip(feature_sets, cohorts, strict=True)
    )
    write_fingerprints(output.stage(NAP_FINGERPRINTS), chain.from_iterable(fingerprints))
    return f"NAP rank {len(nap_matrix)} from {len(speaker_indices)} segments of {len(speakers)} speakers"


def fit_sessions(options: FitSessionsOptions) -> str:
    settings = BackendSettings(method=detect_method(options.ubm_directory), relevance=options.map.relevance)
    with open_feature_source(options.data, options.feats, options.output_directory) as data:
        feature_sets = [open_modeling_features(path) for path in (data, options.copies) if path]
        inputs = get_backend_paths(options.ubm_directory, settings.method)
        inputs += [path for features in feature_sets for path in features.tables()]
        media = [path for features in feature_sets for path in features.archives]
        media += list_audio_files(feature_sets[0].data) if options.random_room else []
        output = Output(options.output_directory, "fit_sessions", options, inputs, media)
        return feature_sets[0].make_output(output, partial(_write_nap, options, settings, feature_sets, output))


if __name__ == "__main__":
    cli.run_command(fit_sessions, FitSessionsOptions, __doc__)
