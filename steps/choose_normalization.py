#!/usr/bin/env python3
"""Choose between no normalisation and CMVN, by the EER of a small GMM-UBM system on cross-session trials.

CMVN removes the channel from cepstra, but it removes the speaker from features such as pitch and formants.
It is selected unless it clearly raises the EER, because a few speakers' sessions may not show a change of channel.
<choice>/method has the --method for normalize_feats, which is none if too few speakers have two sessions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from spkmi.arrays import Floats
from spkmi.evaluation.bootstrap import BootstrapOptions, Estimate, estimate_eer
from spkmi.evaluation.detection import ScoreLevels
from spkmi.frontend.normalization import normalize_batch
from spkmi.io import kaldi_scp
from spkmi.pipeline.cross_session_trials import SpeakerSample, score_cross_session_trials
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.data_directory import group_by_session, group_by_speaker
from spkmi.storage.features import Features
from spkmi.storage.normalization_choice import NormalizationChoice, write_normalization_choice
from spkmi.storage.vad import VAD_SCRIPT, load_speech_masks, read_vad_entries

# CMVN is rejected if it raises the EER by over the maximum, or significantly by over the minimum. Both are in points.
_MIN_EER_INCREASE, _MAX_EER_INCREASE = 1.0, 5.0
_MIN_SPEAKERS = 2
# These limits bound the time and the memory for a large corpus.
_MAX_SPEAKERS, _MAX_VALUES = 100, 1 << 25
_MIN_SPEAKER_LIMIT = 10  # _MAX_VALUES applies only beyond this number of speakers
_MAX_SESSIONS_PER_SPEAKER, _MAX_FRAMES_PER_SESSION = 4, 3000


@dataclass(frozen=True, kw_only=True)
class ChooseNormalizationOptions(CommandOptions):
    data: Path = argument("data directory of background speakers, with unnormalised features and utt2session")
    choice: Path = argument("output directory")
    use_vad: bool = option(True, "false uses every frame")
    overwrite: bool = overwrite_option()


def _load_session(entries: Sequence[kaldi_scp.Entry], vad: Mapping[str, kaldi_scp.Entry]) -> list[Floats]:
    """Load the speech frames of the first of `entries`, up to the limit for a session."""
    utterances, remaining_count = [], _MAX_FRAMES_PER_SESSION
    for entry in entries:
        (frames,) = kaldi_scp.load_arrays([entry])
        if vad:
            frames = frames[next(load_speech_masks([vad[entry.key]]))]
        if len(frames):
            utterances.append(frames[:_MAX_FRAMES_PER_SESSION].copy())
        if (remaining_count := remaining_count - len(frames)) <= 0:
            break
    return utterances


def _load_speakers(features: Features, *, use_vad: bool) -> list[SpeakerSample]:
    """Load a sample of the speakers of `features` that have speech in two sessions."""
    utt2session, entries = features.data.read_sessions(), {entry.key: entry for entry in features.entries}
    vad = read_vad_entries(features) if use_vad else {}
    speakers, value_count = [], 0
    for utterances in group_by_speaker(features.data.utt2spk).values() if utt2session else ():
        groups = group_by_session(utterances, utt2session)[:_MAX_SESSIONS_PER_SPEAKER]
        sessions = [session for group in groups if (session := _load_session([entries[key] for key in group], vad))]
        if len(sessions) > 1:
            speakers.append(SpeakerSample.from_sessions(sessions))
            value_count += sum(frames.size for frames in chain(*sessions))
        if len(speakers) == _MAX_SPEAKERS or (value_count > _MAX_VALUES and len(speakers) >= _MIN_SPEAKER_LIMIT):
            break
    return speakers


def _estimate_eer(speakers: Sequence[SpeakerSample], method: str) -> Estimate:
    """Estimate the EER after normalisation by `method`. Each half of `speakers` is tested against the other."""
    normalized = [SpeakerSample(*(normalize_batch(method, half) for half in speaker)) for speaker in speakers]
    scores, trials = score_cross_session_trials(normalized)
    levels = ScoreLevels.from_scores(scores, trials.model == trials.test)
    return estimate_eer(levels, trials, BootstrapOptions().draw_speaker_counts(len(speakers)))


def _compare_methods(speakers: Sequence[SpeakerSample]) -> NormalizationChoice:
    target_count = sum(len(half) for speaker in speakers for half in speaker)
    if len(speakers) < _MIN_SPEAKERS:
        return NormalizationChoice("none", {}, len(speakers), target_count)
    none_eer, cmvn_eer = _estimate_eer(speakers, "none"), _estimate_eer(speakers, "cmvn")
    increase = cmvn_eer - none_eer
    method = "none" if increase.value > _MAX_EER_INCREASE or increase.interval[0] > _MIN_EER_INCREASE else "cmvn"
    return NormalizationChoice(method, {"none": none_eer.value, "cmvn": cmvn_eer.value}, len(speakers), target_count)


def _write_choice(options: ChooseNormalizationOptions, features: Features, output: Output) -> str:
    choice = _compare_methods(_load_speakers(features, use_vad=options.use_vad))
    write_normalization_choice(output, choice)
    return f"{choice.method}, because {choice.describe_evidence()}"


def choose_normalization(options: ChooseNormalizationOptions) -> str:
    features = Features.open(options.data)
    vad_scripts = features.data.find_files(VAD_SCRIPT) if options.use_vad else []
    vad_archives = kaldi_scp.list_archives(features.data.read_utterance_table(VAD_SCRIPT)) if vad_scripts else []
    inputs, archives = [*features.tables(), *vad_scripts], [*features.archives, *vad_archives]
    output = Output(options.choice, "choose_normalization", options, inputs, archives)
    return features.make_output(output, partial(_write_choice, options, features, output))


if __name__ == "__main__":
    cli.run_command(choose_normalization, ChooseNormalizationOptions, __doc__)
