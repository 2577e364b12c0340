"""The score_trials step: speaker models and test features to trial scores and cohort scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.backend.interface import AnyBackend, BackendSettings
from spkmi.backend.registry import MethodOptions, get_backend_class
from spkmi.dsp.augmentation import Augmentation
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.scoring import ScoringOptions
from spkmi.io import kaldi_scp
from spkmi.io.score_files import ScoreTable, get_cohort_scores_path, get_cohort_vectors_path, write_scores
from spkmi.io.trials import Trials, read_trials
from spkmi.pipeline.cohort import Cohort, CohortOptions
from spkmi.pipeline.frame_sources import open_modeling_features
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.pipeline.make_feats import extract_augmented_features, list_audio_files
from spkmi.runtime.batches import make_batches
from spkmi.runtime.checksums import compute_checksum
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.features import Features
from spkmi.storage.fingerprints import read_fingerprints
from spkmi.storage.models import (
    MEANS,
    MEANS_FINGERPRINTS,
    NAP_FINGERPRINTS,
    NAP_MATRIX,
    BackendDirectory,
    get_backend_paths,
    read_relevance,
)
from spkmi.storage.quantized_matrices import quantize_cohort
from spkmi.storage.score_metadata import ScoreMetadata, SubsystemMetadata, write_score_metadata
from spkmi.validation.compatibility import get_validated_transform
from spkmi.validation.fingerprint_matching import compute_fingerprints
from spkmi.validation.leakage import LeakageChecker, reject_leaked_trials, reject_leaks

# The score of a trial whose model or test has no speech: no evidence for or against the claimed speaker.
NEUTRAL_SCORE = 0.0
# The minimum size of an utterance in a shard, because even a short one needs a whole vector.
_MIN_COST_IN_FRAMES = 256
_FRAMES_PER_SHARD = 1 << 12
# Larger, because each shard reads a whole bank of vectors once.
_FRAMES_PER_VECTOR_SHARD = 1 << 16
_LEAKAGE_HINT = "Use background speech."

# An utterance, and the bank indices of the models to score it against.
type _ScoringTask = tuple[kaldi_scp.Entry, Ints]


@dataclass(frozen=True, kw_only=True)
class ScoreTrialsOptions(CommandOptions):
    """The defaults give the paper's scoring."""

    models_directory: Path = argument("output directory of adapt_map")
    data: Path = argument("data directory with normalised test features")
    trials: Path = argument("lines of: model utterance [target|nontarget]")
    scores: Path = argument("output file, with lines of: model utterance score")
    backend: MethodOptions = option_group(MethodOptions)
    scoring: ScoringOptions = option_group(ScoringOptions)
    sessions: Path | None = option(None, "output directory of fit_sessions, whose NAP is applied before the cosine")
    cohort: Path | None = option(None, "normalised features of background speakers, to score models and tests against")
    segmentation: CohortOptions = option_group(CohortOptions)
    cohort_pairs: bool = option(False, "also score the cohort against itself, as zt-norm requires")
    random_speed: bool = option(False, "perturb the speed of the audio of a --cohort from make_feats --normalization")
    feats: str = feats_option()
    jobs: Jobs = jobs_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sessions and not get_backend_class(self.backend.method).has_vectors:
            raise InputError(
                f"`sessions` requires a backend with vectors, got {self.backend.method}. Pass `method` cosine."
            )
        if (self.cohort_pairs or self.random_speed) and not self.cohort:
            raise InputError("`cohort_pairs` and `random_speed` require `cohort`. Name a background data directory.")


def _score_shard(
    backend: AnyBackend, bank: Any, transform: FeatureTransform, tasks: list[_ScoringTask]
) -> list[Floats]:
    entries, model_indices = zip(*tasks, strict=True)
    utterances = [[transform.transform_frames(frames)] for frames in kaldi_scp.load_arrays(entries)]
    return backend.score_utterances(bank, utterances, model_indices)


class _TrialScorer(NamedTuple):
    """Scores utterances against a `bank` of the models of `trials`, followed by the models of `cohort`."""

    backend: AnyBackend
    bank: Any
    trials: Trials
    cohort: Cohort
    jobs: Jobs

    def _run_tasks(self, tasks: Sequence[_ScoringTask], transform: FeatureTransform, label: str) -> Iterator[Floats]:
        shard_size = _FRAMES_PER_VECTOR_SHARD if self.backend.has_vectors else _FRAMES_PER_SHARD
        shards = make_batches(tasks, lambda task: max(len(task[0].rows), _MIN_COST_IN_FRAMES), shard_size)
        score_shard = partial(_score_shard, self.backend, self.bank, transform)
        return chain.from_iterable(self.jobs.map(score_shard, shards, label))

    def score_tests(self, features: Features, transform: FeatureTransform) -> tuple[Floats, Floats]:
        """Score the tests in `features`. Return each trial's score, and the cohort models' scores, cohort × tests."""
        models, tests = self.trials.models, self.trials.tests
        order = np.argsort(tests.index, kind="stable")
        trials_by_test = np.split(order, np.cumsum(np.bincount(tests.index))[:-1])
        test_indices = {name: index for index, name in enumerate(tests.names)}
        cohort_indices = len(models.names) + np.arange(self.cohort.size, dtype=np.int32)
        tasks = [
            (entry, np.concatenate([models.index[trials_by_test[test_indices[entry.key]]], cohort_indices]))
            for entry in features.entries
            if entry.key in test_indices
        ]

        scores = np.full(len(order), NEUTRAL_SCORE)
        cohort_scores = np.full((self.cohort.size, len(tests.names)), NEUTRAL_SCORE)
        for task_scores, (entry, _) in zip(self._run_tasks(tasks, transform, "scoring"), tasks, strict=True):
            trial_indices = trials_by_test[test_indices[entry.key]]
            scores[trial_indices] = task_scores[: len(trial_indices)]
            cohort_scores[:, test_indices[entry.key]] = task_scores[len(trial_indices) :]
        return scores, cohort_scores

    def score_cohort_segments(self, *, with_pairs: bool) -> Floats:
        """Return models × cohort segments. `with_pairs` appends the cohort's models, with NaN for the same speaker."""
        model_count = len(self.trials.models.names)
        model_indices = np.arange(model_count + (self.cohort.size if with_pairs else 0))
        if self.backend.has_vectors:
            # A segment's test vector equals its model vector, so its frames need not be read again.
            scores = self.bank[: len(model_indices)] @ self.bank[model_count:].T
        else:
            tasks = [(segment, model_indices) for segment in self.cohort.segments]
            scores = np.array(list(self._run_tasks(tasks, self.cohort.transform, "cohort"))).T
        if with_pairs:
            scores[model_count:][np.equal.outer(self.cohort.speakers, self.cohort.speakers)] = np.nan
        return scores


def _list_system_files(options: ScoreTrialsOptions, background: Features | None) -> list[Path]:
    """List the files, archives apart, from which package_system reproduces the scores."""
    paths = get_backend_paths(options.models_directory, options.backend.method)
    paths += [options.sessions / NAP_MATRIX] if options.sessions else []
    return paths + (background.tables() if background else [])


def _select_cohort(
    options: ScoreTrialsOptions,
    background: Features,
    directory: BackendDirectory,
    checker: LeakageChecker,
    output: Output,
) -> Cohort:
    """Select the cohort from `background`, and raise InputError if that contains a test of `checker`."""
    features = background
    if options.random_speed:
        augmentation, scratch_directory = Augmentation(random_speed=True), output.get_scratch_directory() / "augmented"
        features = extract_augmented_features(background, augmentation, scratch_directory, options.jobs)
    cohort = Cohort.from_features(features, directory, options.segmentation.num_pieces)
    leaks = checker.find_leaks(compute_fingerprints(features, cohort.transform, options.jobs, checker.frame_counts))
    reject_leaks(leaks, background.data.path, _LEAKAGE_HINT)
    return cohort


def _format_path(path: Path | None) -> str:
    return str(path.resolve()) if path else ""


def _write_subsystem_metadata(
    options: ScoreTrialsOptions,
    directory: BackendDirectory,
    scorer: _TrialScorer,
    features: Features,
    background: Features | None,
    output: Output,
) -> None:
    paths = [*_list_system_files(options, background), *(background.archives if background else [])]
    checksums = {_format_path(path): compute_checksum(path) for path in paths}
    vectors_path = get_cohort_vectors_path(options.scores) if options.random_speed else None
    if vectors_path and scorer.backend.has_vectors:
        # package_system needs the augmented cohort, whose features are deleted with the scratch directory.
        quantize_cohort(scorer.bank[-scorer.cohort.size :]).save(output.stage(vectors_path.name))
        checksums[_format_path(vectors_path)] = compute_checksum(output.stage(vectors_path.name))
    subsystem = SubsystemMetadata(
        models_directory=_format_path(directory.path),
        dim=directory.transform.output_spec.dim,
        backend_settings=directory.settings,
        has_training_vad=features.spec.vad == scorer.cohort.transform.spec.vad == directory.transform.spec.vad,
        nap_directory=_format_path(options.sessions),
        cohort_directory=_format_path(options.cohort),
        max_cohort_size=options.segmentation.num_pieces,
        cohort_vectors_path=_format_path(vectors_path),
        checksums=checksums,
    )
    write_score_metadata(output, options.scores.name, ScoreMetadata([subsystem]))


def _write_scores(options: ScoreTrialsOptions, features: Features, background: Features | None, output: Output) -> str:
    staged_path = output.stage(options.scores.name)  # first, so that an invalid output path fails before the work
    relevance = read_relevance(options.models_directory)
    settings = BackendSettings(method=options.backend.method, relevance=relevance, top=options.scoring.top)
    directory = BackendDirectory.open(options.models_directory, settings)
    transform = get_validated_transform(
        directory.transform, directory.backend.feature_distribution, features, directory.path
    )
    models, trials = directory.read_models(), read_trials(options.trials)
    trials.validate_ids(models, directory.path, features.data.read_all_utt2spk(), features.data.path)
    checker = LeakageChecker.from_features(features, transform, options.jobs, trials.tests.names)
    reject_leaked_trials(trials, checker.find_enrollment_leaks(read_fingerprints(directory.path / MEANS_FINGERPRINTS)))
    if options.sessions:
        directory = directory.apply_nap(directory.read_nap(options.sessions))
        leaks = checker.find_leaks(read_fingerprints(options.sessions / NAP_FINGERPRINTS))
        reject_leaks(leaks, options.sessions, _LEAKAGE_HINT)
    cohort = (
        _select_cohort(options, background, directory, checker, output) if background else Cohort([], [], transform)
    )

    backend, names, jobs = directory.backend, trials.models.names, options.jobs.bind_output(output)
    is_silent = np.array([np.array_equal(models[name], directory.silent_model) for name in names])
    # Each model is removed from `models` as it enters the bank, to limit memory.
    all_models = chain(map(models.pop, names), cohort.enroll_segments(backend, jobs) if background else [])
    scorer = _TrialScorer(backend, backend.create_bank(all_models, len(names) + cohort.size), trials, cohort, jobs)
    scores, cohort_model_scores = scorer.score_tests(features, transform)
    scores[is_silent[trials.models.index]] = NEUTRAL_SCORE
    write_scores(staged_path, ScoreTable(trials.models, trials.tests, scores))
    if background:
        segment_scores = scorer.score_cohort_segments(with_pairs=options.cohort_pairs)
        segment_scores[: len(names)][is_silent] = NEUTRAL_SCORE
        write_scores(
            output.stage(get_cohort_scores_path(options.scores, gzipped=options.random_speed).name),
            ScoreTable.from_matrix(names + cohort.names, cohort.names, segment_scores),
            ScoreTable.from_matrix(cohort.names, trials.tests.names, cohort_model_scores),
            gzipped=options.random_speed,
        )
    _write_subsystem_metadata(options, directory, scorer, features, background, output)

    neutral_count = np.count_nonzero(scores == NEUTRAL_SCORE)
    summary = f"{len(scores)} trials of {len(names)} models; {neutral_count} neutral for lack of speech"
    return summary + (f"; a cohort of {cohort.size}" if background else "")


def score_trials(options: ScoreTrialsOptions) -> str:
    path = options.scores
    with open_feature_source(options.data, options.feats, path.parent) as data:
        features = open_modeling_features(data)
        background = open_modeling_features(options.cohort) if options.cohort else None
        inputs = [*_list_system_files(options, background), options.trials, *features.tables()]
        inputs += [options.models_directory / MEANS_FINGERPRINTS]
        inputs += [options.sessions / NAP_FINGERPRINTS] if options.sessions else []
        media = [options.models_directory / MEANS, *features.archives]
        if background:
            media += [*background.archives, *(list_audio_files(background.data) if options.random_speed else [])]
        output = Output(path.parent, "score_trials", options, inputs, media, replace_named=True, name=path.name)
        return features.make_output(output, partial(_write_scores, options, features, background, output))
