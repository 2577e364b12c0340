#!/usr/bin/env python3
"""Warn of sessions that may be under the wrong speaker, and of speakers that may be one person. No label is changed.

Each session of the three data directories is scored against every speaker, by the cosine of its UBM supervector.
Recordings take the place of sessions if few speakers have two of those. <audit>/audit.json lists the suspects.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.adaptation import MapOptions
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import compute_statistics
from spkmi.io import kaldi_scp
from spkmi.io.text_tables import read_rows
from spkmi.io.trials import read_trials
from spkmi.protocols.duplicates import group_by_key
from spkmi.protocols.trial_sampling import take_until_size
from spkmi.runtime import cli
from spkmi.runtime.batches import make_batches
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, jobs_option, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.features import Features, load_frames
from spkmi.storage.label_audit import AUDIT_FILE, LabelAudit, read_audit, write_audit
from spkmi.storage.models import Ubm, get_ubm_paths
from spkmi.storage.trial_speakers import read_trial_speakers
from spkmi.validation.compatibility import get_validated_transform
from spkmi.validation.speaker_labels import MIN_SPEAKER_COUNT, find_suspect_labels

# These limits bound the time and the memory for a large corpus.
_MAX_SPEAKERS, _MAX_SESSIONS, _MAX_CENTROID_VALUES = 3000, 60_000, 1 << 26
_MAX_FRAMES_PER_SESSION = 6000
_SESSIONS_PER_SHARD = 32


@dataclass(frozen=True, kw_only=True)
class AuditLabelsOptions(CommandOptions):
    ubm_directory: Path = argument("output directory of train_ubm")
    background: Path = argument("data directory with normalised features of background speakers")
    enroll: Path = argument("data directory with normalised enrolment features")
    test: Path = argument("data directory with normalised test features")
    trials: Path = argument("lines of: model utterance target|nontarget")
    audit: Path = argument("output directory")
    model2spk: Path | None = option(None, "the speaker of each model, if a speaker has several models")
    jobs: Jobs = jobs_option(launchable=False)
    overwrite: bool = overwrite_option()


class _Utterance(NamedTuple):
    entry: kaldi_scp.Entry
    speaker: tuple[str, bool]  # the id, and whether it is in the background, where it denotes another person
    groups: dict[str, str]  # its id in each unit: session, recording and utterance


def _list_utterances(features: Features, utt2spk: Mapping[str, str], *, is_background: bool) -> list[_Utterance]:
    """List the utterances of `features` that are in `utt2spk`."""
    sessions = features.data.read_sessions()
    segments = (row.fields for path in features.data.find_files("segments") for row in read_rows(path))
    recordings = {fields[0]: fields[1] for fields in segments}
    utterances = []
    for entry in features.entries:
        if entry.key in utt2spk:
            recording = recordings.get(entry.key, entry.key)
            groups = {"session": sessions.get(entry.key, ""), "recording": recording, "utterance": entry.key}
            utterances.append(_Utterance(entry, (utt2spk[entry.key], is_background), groups))
    return utterances


def _list_trial_utterances(options: AuditLabelsOptions, enroll: Features, test: Features) -> list[_Utterance]:
    """List the utterances of the trials. Speaker ids that a target trial connects are one speaker."""
    trials = read_trials(options.trials)
    speakers = read_trial_speakers(trials, options.model2spk, test.data.path / "utt2spk")

    def map_to_speakers(names: Sequence[str], name_indices: Ints, speaker_indices: Ints) -> dict[str, str]:
        indices, first_trials = np.unique(name_indices, return_index=True)
        pairs = zip(indices, speaker_indices[first_trials], strict=True)
        return {names[index]: speakers.names[speaker] for index, speaker in pairs}

    model2spk = map_to_speakers(trials.models.names, trials.models.index, speakers.model)
    test_utt2spk = map_to_speakers(trials.tests.names, trials.tests.index, speakers.test)
    # In a list of pairs, one utterance may be both a model and a test.
    enroll_utt2spk = {
        utterance: model2spk[model]
        for utterance, model in enroll.data.utt2spk.items()
        if model in model2spk and test_utt2spk.get(utterance) != model2spk[model]
    }
    return [
        *_list_utterances(enroll, enroll_utt2spk, is_background=False),
        *_list_utterances(test, test_utt2spk, is_background=False),
    ]


def _choose_unit(utterances: Sequence[_Utterance]) -> str:
    """Return the largest unit that all `utterances` have, and of which enough speakers have two."""
    for unit in ("session", "recording"):
        groups = {(utterance.speaker, utterance.groups[unit]) for utterance in utterances}
        group_counts = Counter(speaker for speaker, _ in groups)
        if all(name for _, name in groups) and sum(count > 1 for count in group_counts.values()) >= MIN_SPEAKER_COUNT:
            return unit
    return "utterance"


def _select_sessions(utterances: Sequence[_Utterance], unit: str, vector_size: int) -> list[list[list[_Utterance]]]:
    """Group `utterances` by speaker and then by `unit`, up to the limits. Earlier speakers have priority."""
    speakers = [
        group
        for (name, _), group in group_by_key(utterances, lambda utterance: utterance.speaker).items()
        # Kaldi's convention for an unknown speaker is the utterance's id.
        if len(group) > 1 or name != group[0].entry.key
    ][: min(_MAX_SPEAKERS, _MAX_CENTROID_VALUES // vector_size)]
    sessions = [list(group_by_key(group, lambda utterance: utterance.groups[unit]).values()) for group in speakers]
    if sum(map(len, sessions)) <= _MAX_SESSIONS:
        return sessions
    return [speaker_sessions[: _MAX_SESSIONS // len(sessions)] for speaker_sessions in sessions]


def _compute_vector(ubm: DiagGmm, transform: FeatureTransform, session: Sequence[_Utterance]) -> Floats:
    """Return the offsets of the frames of `session` from the means of `ubm`, in standard errors.

    Compared with a MAP supervector, this gives less weight to the components that have few frames.
    """
    entries = [utterance.entry._replace(rows=utterance.entry.rows[:_MAX_FRAMES_PER_SESSION]) for utterance in session]
    frames = load_frames(take_until_size(entries, _MAX_FRAMES_PER_SESSION, lambda entry: len(entry.rows)), transform)
    statistics = compute_statistics(ubm, frames, with_second_order=False)
    counts = statistics.occupancy[:, None]
    offsets = (statistics.first_order - counts * ubm.means) / np.sqrt((counts + MapOptions.relevance) * ubm.variances)
    return np.asarray(offsets.ravel(), np.float32)


def _compute_shard_vectors(
    ubm: DiagGmm, transform: FeatureTransform, shard: Sequence[tuple[int, list[_Utterance]]]
) -> tuple[Ints, Floats]:
    speakers, sessions = zip(*shard, strict=True)
    return np.array(speakers), np.array([_compute_vector(ubm, transform, session) for session in sessions])


def _write_audit(options: AuditLabelsOptions, sets: Sequence[Features], output: Output) -> str:
    ubm, (background, enroll, test) = Ubm.open(options.ubm_directory), sets
    transform = get_validated_transform(ubm.transform, ubm.gmm, background, options.ubm_directory)
    for features in (enroll, test):
        get_validated_transform(ubm.transform, ubm.gmm, features, options.ubm_directory)
    utterances = _list_trial_utterances(options, enroll, test)
    utterances += _list_utterances(background, background.data.utt2spk, is_background=True)
    unit = _choose_unit(utterances)
    speakers = _select_sessions(utterances, unit, ubm.gmm.means.size)
    sessions = [(index, session) for index, speaker_sessions in enumerate(speakers) for session in speaker_sessions]

    shards = make_batches(sessions, lambda _: 1, _SESSIONS_PER_SHARD)
    results = find_suspect_labels(
        partial(options.jobs.map, partial(_compute_shard_vectors, ubm.gmm, transform), shards, "auditing"),
        np.array([index for index, _ in sessions]),
        [speaker_sessions[0][0].speaker[0] for speaker_sessions in speakers],
        [session[0].groups[unit] for _, session in sessions],
    )
    audit = LabelAudit(unit, len(sessions), len(speakers), *results)
    write_audit(output, audit)
    scope = f"{len(sessions)} {unit}s of {len(speakers)} speakers"
    if audit.target_score is None:
        return f"no audit, because the scores separate the {scope} too weakly"
    return f"{scope}: {len(audit.sessions)} suspect {unit}s and {len(audit.pairs)} suspect pairs of speakers"


def audit_labels(options: AuditLabelsOptions) -> str:
    sets = [Features.open(path) for path in (options.background, options.enroll, options.test)]
    inputs = [*get_ubm_paths(options.ubm_directory), options.trials, *filter(None, [options.model2spk])]
    inputs += [path for features in sets for path in (*features.tables(), *features.data.find_files("segments"))]
    archives = [path for features in sets for path in features.archives]
    output = Output(options.audit, "audit_labels", options, inputs, archives)
    summary = output.make(partial(_write_audit, options, sets, output))
    # An up-to-date output repeats the warning, because the labels are unchanged.
    if suspects := read_audit(options.audit).describe_suspects():
        log.warning(
            "%s Wrong labels raise the error rates, and none was changed. Listen to the suspects, which %s lists, "
            "and correct any wrong label.",
            suspects,
            options.audit / AUDIT_FILE,
        )
    return summary


if __name__ == "__main__":
    cli.run_command(audit_labels, AuditLabelsOptions, __doc__)
