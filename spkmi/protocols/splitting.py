"""The split of a user's speakers into background, enrolment and test, with no session on both sides of a trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from spkmi.errors import InputError, format_names
from spkmi.protocols.scanning import Clip
from spkmi.protocols.trial_sampling import interleave_sessions, permute_items, sample_enrollment, take_until_size
from spkmi.seeds import create_rng
from spkmi.settings import Settings, option
from spkmi.storage.data_directory import group_by_session, group_by_speaker

_MIN_EVALUATION_SPEAKERS, _MAX_EVALUATION_SPEAKERS = 4, 500
MIN_BACKGROUND_SPEAKERS = 4
_MIN_SPEAKERS, _MAX_SPEAKERS = _MIN_EVALUATION_SPEAKERS + MIN_BACKGROUND_SPEAKERS, 2500
# The background needs some speakers with two sessions too, to estimate the session variability.
_MIN_MULTI_SESSION_BACKGROUND_SPEAKERS = 2
_MIN_MULTI_SESSION_SPEAKERS = _MIN_EVALUATION_SPEAKERS + _MIN_MULTI_SESSION_BACKGROUND_SPEAKERS
_MIN_TARGET_TRIALS = 8
_MAX_UTTERANCES = 50_000
_MIN_UTTERANCES_PER_SPEAKER, _MAX_TESTS_PER_SPEAKER = 4, 50
_MEASUREMENT_HOURS, _MIN_MEASURED_CLIPS_PER_SPEAKER = 3, 12
# The limit on a background speaker's speech, relative to the median speaker's.
_MAX_DURATION_RATIO = 4
# The limits on the background apply at this feature dimension, and shrink in proportion above it.
_REFERENCE_DIM, _MIN_BACKGROUND_SPEAKER_LIMIT = 60, 250
_FRAMES_PER_SECOND, _FRAMES_PER_GAUSSIAN, _MAX_GAUSSIANS = 100, 1000, 256

# Each speaker's clips, in groups that must not be on both sides of a trial.
type ClipGroups = dict[str, list[list[Clip]]]
_get_seconds = attrgetter("seconds")


@dataclass(frozen=True)
class SplitOptions(Settings):
    eval_speakers: int = option(
        0, f"number of speakers in the trials; 0 selects half, up to {_MAX_EVALUATION_SPEAKERS}", minimum=0
    )
    enroll_seconds: float = option(45.0, "enrolment speech per model, if its speaker has that much", minimum=1)
    background_hours: float = option(
        20.0, f"maximum duration of the background; less for over {_REFERENCE_DIM} features", minimum=0.01
    )
    use_sessions: bool = option(True, "false allows a model to be tested on a session that it was enrolled on")
    seed: int = option(0, "random seed of the split", minimum=0)


class Split(NamedTuple):
    """The clips of each data directory. The field names are the directory names."""

    background: list[Clip]
    enroll: list[Clip]
    test: list[Clip]


def _group_utterances(utt2spk: Mapping[str, str], utt2session: Mapping[str, str]) -> dict[str, list[list[str]]]:
    """Return the utterances of each speaker of `utt2spk`, grouped by `utt2session`."""
    return {speaker: group_by_session(names, utt2session) for speaker, names in group_by_speaker(utt2spk).items()}


def _count_multi_group_speakers(groups: Mapping[str, Sequence[object]]) -> int:
    return sum(len(speaker_groups) > 1 for speaker_groups in groups.values())


def _order_speakers(groups: Mapping[str, Sequence[object]], stream_name: str, seed: int) -> list[str]:
    """Return the speakers of `groups` in random order, those with several groups first."""
    return sorted(
        permute_items(list(groups), create_rng(stream_name, seed)), key=lambda speaker: len(groups[speaker]) < 2
    )


def _compute_limit_scale(dim: int) -> float:
    return min(_REFERENCE_DIM / dim, 1)


def check_speaker_count(utt2spk: Mapping[str, str], utt2session: Mapping[str, str]) -> None:
    """Raise InputError if the tables alone show too few speakers or sessions. `utt2session` may be empty."""
    groups = _group_utterances(utt2spk, utt2session)
    if len(groups) < _MIN_SPEAKERS:
        sessions_may_be_speakers = len(set(utt2session.values())) >= max(_MIN_SPEAKERS, 3 * len(groups))
        hint = " If the speakers' directories are one level down, pass their parent." * sessions_may_be_speakers
        hint += " If a table gives each file's speaker, pass it as --metadata." * (
            len(groups) < _MIN_EVALUATION_SPEAKERS
        )
        raise InputError(
            f"expected at least {_MIN_SPEAKERS} speakers ({_MIN_EVALUATION_SPEAKERS} for evaluation and "
            f"{MIN_BACKGROUND_SPEAKERS} for the background), got {len(groups)} ({format_names(groups)}); "
            f"add {_MIN_SPEAKERS - len(groups)} more.{hint}"
        )
    if utt2session and (count := _count_multi_group_speakers(groups)) < _MIN_MULTI_SESSION_SPEAKERS:
        raise InputError(
            f"expected at least {_MIN_MULTI_SESSION_SPEAKERS} speakers with two sessions, got {count}. Record more "
            "sessions, or set `use_sessions` false for results that include the effect of the microphone and room."
        )


def has_enough_sessions(clips: Sequence[Clip], utt2spk: Mapping[str, str], utt2session: Mapping[str, str]) -> bool:
    """Return whether enough speakers of `clips` have two sessions of `utt2session` for a split by session."""
    groups = _group_utterances({clip.utterance: utt2spk[clip.utterance] for clip in clips}, utt2session)
    return _count_multi_group_speakers(groups) >= _MIN_MULTI_SESSION_SPEAKERS


def subsample_utterances(utt2spk: Mapping[str, str], utt2session: Mapping[str, str], seed: int) -> set[str]:
    """Sample from `utt2spk` up to the limits on speakers and utterances, preferring speakers with several sessions."""
    groups = _group_utterances(utt2spk, utt2session)
    speakers = _order_speakers(groups, "speakers", seed)[:_MAX_SPEAKERS]
    limit = max(_MAX_UTTERANCES // max(len(speakers), 1), _MIN_UTTERANCES_PER_SPEAKER)
    return {
        name for speaker in speakers for name in interleave_sessions(groups[speaker], create_rng(speaker, seed))[:limit]
    }


def group_clips(clips: Sequence[Clip], utt2spk: Mapping[str, str], utt2session: Mapping[str, str]) -> ClipGroups:
    """Group `clips` by session. If `utt2session` is empty, group by recording, unless too few speakers have two."""
    clip2spk = {clip.name: utt2spk[clip.utterance] for clip in clips}
    clip2group = {clip.name: utt2session[clip.utterance] if utt2session else clip.recording for clip in clips}
    groups = _group_utterances(clip2spk, clip2group)
    if not utt2session and _count_multi_group_speakers(groups) < _MIN_MULTI_SESSION_SPEAKERS:
        groups = _group_utterances(clip2spk, {})
    clip_by_name = {clip.name: clip for clip in clips}
    return {speaker: [[clip_by_name[name] for name in group] for group in groups[speaker]] for speaker in groups}


def _sample_evaluation_speakers(groups: ClipGroups, options: SplitOptions) -> list[str]:
    candidates = [speaker for speaker, speaker_groups in groups.items() if len(speaker_groups) > 1]
    max_count = min(len(candidates) - _MIN_MULTI_SESSION_BACKGROUND_SPEAKERS, len(groups) - MIN_BACKGROUND_SPEAKERS)
    if max_count < _MIN_EVALUATION_SPEAKERS:
        raise InputError(
            f"expected at least {_MIN_SPEAKERS} usable speakers, {_MIN_MULTI_SESSION_SPEAKERS} of them with two "
            f"recordings (for enrolment and test), got {len(candidates)} of {len(groups)}. Add recordings."
        )
    default_count = max(
        min(len(groups) // 2, 2 * len(candidates) // 3, _MAX_EVALUATION_SPEAKERS), _MIN_EVALUATION_SPEAKERS
    )
    count = options.eval_speakers or min(default_count, max_count)
    if not _MIN_EVALUATION_SPEAKERS <= count <= max_count:
        raise InputError(
            f"`eval_speakers` must be between {_MIN_EVALUATION_SPEAKERS} and {max_count} for this data, got {count}"
        )
    return permute_items(candidates, create_rng("evaluation", options.seed))[:count]


def _sample_clips(groups: ClipGroups, speakers: Sequence[str], seconds: float, min_count: int, seed: int) -> list[Clip]:
    """Sample `seconds` of clips from each of `speakers`, and at least `min_count` clips if it has that many."""
    sample = []
    for speaker in speakers:
        clips = interleave_sessions(groups[speaker], create_rng(speaker, seed))
        sample += clips[: max(len(take_until_size(clips, seconds, _get_seconds)), min_count)]
    return sample


def sample_background(groups: ClipGroups, dim: int, options: SplitOptions) -> list[Clip]:
    """Sample the background from `groups`. A high feature `dim` costs more, so it gets fewer frames and speakers."""
    scale, speakers = _compute_limit_scale(dim), _order_speakers(groups, "background", options.seed)
    speakers = speakers[: max(round(_MAX_SPEAKERS * scale), _MIN_BACKGROUND_SPEAKER_LIMIT)]
    durations = [sum(clip.seconds for group in groups[speaker] for clip in group) for speaker in speakers]
    seconds = min(3600 * options.background_hours * scale / len(speakers), _MAX_DURATION_RATIO * median(durations))
    return _sample_clips(groups, speakers, seconds, _MIN_UTTERANCES_PER_SPEAKER, options.seed)


def sample_measurement_set(groups: ClipGroups, dim: int, seed: int) -> list[Clip]:
    """Sample a few hours from all speakers of `groups` for measure_information. Return one clip per utterance."""
    speakers = _order_speakers(groups, "measured", seed)[:_MAX_EVALUATION_SPEAKERS]
    seconds = 3600 * _MEASUREMENT_HOURS * _compute_limit_scale(dim) / len(speakers)
    clips = _sample_clips(groups, speakers, seconds, _MIN_MEASURED_CLIPS_PER_SPEAKER, seed)
    return list({clip.utterance: clip for clip in clips}.values())


def sample_split(groups: ClipGroups, dim: int, options: SplitOptions) -> Split:
    """Sample the evaluation speakers of `groups` with their enrolments and tests. The others are the background."""
    enroll, test, background_groups = [], [], dict(groups)
    for speaker in _sample_evaluation_speakers(groups, options):
        speaker_groups, rng = background_groups.pop(speaker), create_rng(speaker, options.seed)
        clips, unused_groups = sample_enrollment(
            speaker_groups, len(speaker_groups) // 2, options.enroll_seconds, _get_seconds, rng
        )
        enroll += clips
        test += interleave_sessions(unused_groups, rng)[:_MAX_TESTS_PER_SPEAKER]
    if len(test) < _MIN_TARGET_TRIALS:
        raise InputError(
            f"expected at least {_MIN_TARGET_TRIALS} target trials, got {len(test)}. "
            "Add speakers, or more recordings of each."
        )
    return Split(sample_background(background_groups, dim, options), enroll, test)


def choose_gaussian_count(background: Sequence[Clip], dim: int) -> int:
    """Return the largest power of two that leaves each Gaussian enough frames of `background` at dimension `dim`."""
    frame_count = _FRAMES_PER_SECOND * sum(map(_get_seconds, background)) * _compute_limit_scale(dim)
    return min(1 << max(int(frame_count / _FRAMES_PER_GAUSSIAN).bit_length() - 1, 0), _MAX_GAUSSIANS)
