#!/usr/bin/env python3
"""Search for the front end whose best few features verify a sample of the background speakers best.

It takes the options and the --config of make_feats, which give the initial front end. It then tries other values of
--deviations and --filter-scale, of --num-ceps, and of --preemphasis and --frame-length. The band does not change.
Writes front_end.conf for make_feats --config, and candidates.tsv. With too few speakers it writes neither.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain, product
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from spkmi.backend.supervectors import compute_supervectors
from spkmi.errors import InputError
from spkmi.evaluation.verification_metrics import compute_min_cllr
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.frontend.extractor import EXTRACTORS, FeatureExtractor
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.frontend.normalization import NORMALIZATION_METHODS
from spkmi.frontend.vad import VadOptions
from spkmi.gmm.ubm import UbmOptions
from spkmi.information.scatter import SessionLabels
from spkmi.io.wav_scp import list_audio_filenames
from spkmi.pipeline.cross_session_trials import SpeakerSample, score_cross_session_trials
from spkmi.pipeline.feature_extraction import Waveform, extract_features
from spkmi.pipeline.make_feats import ExtractionSettings
from spkmi.pipeline.speaker_clips import MIN_SPEAKER_COUNT, ClipReader, RecordingGroups, plan_speaker_groups
from spkmi.pipeline.ubm_training import fit_ubm_to_arrays
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import (
    CommandOptions,
    argument,
    jobs_option,
    option_group,
    option_variants,
    overwrite_option,
)
from spkmi.runtime.output import Output
from spkmi.selection.conditional import rank_by_scatter
from spkmi.settings import option
from spkmi.storage.data_directory import DataDir
from spkmi.storage.front_end_search import (
    CONFIG_FILE,
    OBJECTIVE,
    FrontEndSearch,
    format_config_lines,
    write_front_end_search,
)

# The values to try for each setting. Closer ones would differ by less than the noise of the objective.
_SEARCH_SPACE: Mapping[str, Sequence[object]] = {
    # Beyond these the VAD admits pauses, which identify the room and the microphone, and fail when those change.
    "deviations": (2.0, 4.0),
    "filter_scale": ("linear", "mel"),
    "num_ceps": (12, 19, 23, 29),
    # CMVN cancels its effect on the cepstra. It determines which frequencies dominate the energy, and thus the VAD.
    "preemphasis": (0.0, 0.95),
    "frame_length": (14.0, 20.0, 28.0),
}
# Each round tries all combinations of its settings, because their effects interact.
_ROUNDS = (("deviations", "filter_scale"), ("num_ceps",), ("preemphasis", "frame_length"))
# A change must lower the objective by this fraction, so that a setting without an effect tends to keep its value.
_MIN_IMPROVEMENT = 0.02
# The size of a UBM depends on the audio and not on the frames, so that it does not grow with `deviations`.
_SECONDS_PER_GAUSSIAN, _MAX_RANKING_GAUSSIANS, _MAX_TRIAL_GAUSSIANS = 10, 64, 256

type _Settings = dict[str, Any]  # by option name
type _SpeakerClips = Sequence[list[Waveform]]  # two halves


@dataclass(frozen=True, kw_only=True)
class SearchFrontEndOptions(CommandOptions):
    data: Path = argument("data directory of background speakers, with wav.scp, utt2spk and optionally utt2session")
    output_directory: Path = argument("output directory")
    dim: int = option(17, "number of best features on which a front end is evaluated", minimum=1)
    seed: int = option(0, "seed of the sample of speakers and of the UBMs", minimum=0)
    extractor: FeatureExtractor = option_variants(EXTRACTORS, "type of front end")
    normalization: str = option("cmvn", "normalisation of the speech frames", choices=tuple(NORMALIZATION_METHODS))
    vad: VadOptions = option_group(VadOptions)
    extraction: ExtractionSettings = option_group(ExtractionSettings)
    jobs: Jobs = jobs_option(launchable=False)
    overwrite: bool = overwrite_option()


def _build_spec(options: SearchFrontEndOptions, settings: _Settings) -> FeatureSpec:
    """Apply `settings` to the front end of `options`. Raise InputError if they conflict with its other settings."""
    values: _Settings = asdict(options.extractor) | settings | {"use_energy": True}  # the VAD requires the energy
    vad = VadOptions(values.pop("deviations"))
    while values["fft_size"] < round(values["sample_rate"] * values["frame_length"] / 1000):
        values["fft_size"] *= 2
    return FeatureSpec.from_extractor(CepstralExtractor(**values), vad, options.normalization)


def _extract_speaker(options: SearchFrontEndOptions, spec: FeatureSpec, halves: _SpeakerClips) -> SpeakerSample:
    results = (extract_features(clips, spec, options.extraction.augmentation) for clips in halves)
    return SpeakerSample(*([utterance.frames[:] for utterance in utterances] for utterances in results))


def _load_speakers(
    options: SearchFrontEndOptions, spec: FeatureSpec, groups: Sequence[RecordingGroups]
) -> list[_SpeakerClips]:
    """Load the clips of each speaker's `groups` in which `spec` finds speech, for use by all candidates."""
    reader = ClipReader(options.extractor.sample_rate, options.extraction, len(groups))

    def load_speaker(speaker_groups: RecordingGroups) -> _SpeakerClips:
        results = (
            extract_features(clips, spec, options.extraction.augmentation)
            for clips in reader.read_halves(speaker_groups)
        )
        return [[utterance.waveform for utterance in utterances if len(utterance.frames)] for utterances in results]

    return list(filter(all, options.jobs.map(load_speaker, groups, "sample")))


def _rank_columns(speakers: Sequence[SpeakerSample], ubm_options: UbmOptions) -> list[int]:
    """Return the conditional ranking of the columns of `speakers`, with each half as one session."""
    halves = list(chain(*speakers))
    utterances, sessions = list(chain(*halves)), np.arange(len(halves)).repeat(list(map(len, halves)))
    offsets = compute_supervectors(fit_ubm_to_arrays(utterances, ubm_options), utterances)
    return rank_by_scatter(SessionLabels(sessions // 2, sessions).compute_scatter(offsets))


def _compute_objective(options: SearchFrontEndOptions, clips: Sequence[_SpeakerClips], spec: FeatureSpec) -> float:
    """Return the minimum Cllr of trials between the halves of `clips`, on the best features of `spec`."""
    speakers = list(options.jobs.map(partial(_extract_speaker, options, spec), clips, "features"))
    size = ceil(sum(clip.audio.seconds for clip in chain(*chain(*clips))) / _SECONDS_PER_GAUSSIAN)
    ranking = _rank_columns(speakers, UbmOptions(num_gauss=min(size, _MAX_RANKING_GAUSSIANS), seed=options.seed))
    columns = sorted(ranking[: options.dim])
    speakers = [speaker.select_columns(columns) for speaker in speakers]
    ubm_options = UbmOptions(num_gauss=min(size, _MAX_TRIAL_GAUSSIANS), seed=options.seed)
    ubm = fit_ubm_to_arrays(list(chain(*chain(*speakers))), ubm_options)
    scores, trials = score_cross_session_trials(speakers, ubm)
    return round(compute_min_cllr(scores, trials.model == trials.test), 4)


def _search_coordinates(
    initial: _Settings, evaluate: Callable[[_Settings], float]
) -> tuple[list[tuple[_Settings, float]], int]:
    """Minimise `evaluate` in each round, from `initial`. Return the candidates and the index of the selected one."""
    candidates, selected_index = [(initial, evaluate(initial))], 0
    for names in _ROUNDS:
        current, objective = candidates[selected_index]
        threshold = (1 - _MIN_IMPROVEMENT) * objective
        for values in product(*(_SEARCH_SPACE[name] for name in names)):
            if (settings := current | dict(zip(names, values, strict=True))) == current:
                continue
            with suppress(InputError):  # such as more cepstra than filters
                candidates.append((settings, objective := evaluate(settings)))
                log.info("%s: minimum Cllr %.4f", " ".join(format_config_lines(settings)), objective)
                if objective < threshold:
                    selected_index, threshold = len(candidates) - 1, objective
    return candidates, selected_index


def _format_config(options: SearchFrontEndOptions, spec: FeatureSpec) -> list[str]:
    """Return the options of make_feats that compute `spec` from the audio that `options` select."""
    assert spec.front_end and spec.vad
    extraction = asdict(options.extraction)
    extraction |= extraction.pop("augmentation")
    enabled = {name: value for name, value in extraction.items() if value is not None and value is not False}
    return format_config_lines(asdict(spec.front_end) | asdict(spec.vad) | {"normalization": spec.normalized} | enabled)


def _describe_sample(speakers: Sequence[_SpeakerClips], *, is_cross_session: bool) -> str:
    clips = [clip for halves in speakers for clip in chain(*halves)]
    minutes = sum(clip.audio.seconds for clip in clips) / 60
    sample = f"{len(clips):,} clips ({minutes:.1f} minutes) of {len(speakers)} background speakers"
    if is_cross_session:
        return f"{sample}, in cross-session trials"
    return f"{sample}, in trials that may share a session, because too few speakers are known to have two"


def _run_search(options: SearchFrontEndOptions, groups: Sequence[RecordingGroups]) -> FrontEndSearch:
    if not isinstance(options.extractor, CepstralExtractor):
        return FrontEndSearch("the search varies the settings of the cepstral extractor, and another one is in use")
    initial = {name: (asdict(options.extractor) | asdict(options.vad))[name] for name in _SEARCH_SPACE}
    build_spec = partial(_build_spec, options)
    speakers = _load_speakers(options, build_spec(initial), groups)
    if len(speakers) < MIN_SPEAKER_COUNT:
        return FrontEndSearch(
            f"it requires {MIN_SPEAKER_COUNT} background speakers with speech for both a model and a test, "
            f"and there are {len(speakers)}"
        )
    candidates, index = _search_coordinates(
        initial, lambda settings: _compute_objective(options, speakers, build_spec(settings))
    )
    return FrontEndSearch(
        config_path=str(options.output_directory.resolve() / CONFIG_FILE),
        config_lines=_format_config(options, build_spec(candidates[index][0])),
        candidates=[settings | {OBJECTIVE: objective} for settings, objective in candidates],
        selected_index=index,
        feature_count=options.dim,
        sample_description=_describe_sample(speakers, is_cross_session=len(groups[0]) == 2),
    )


def _write_search(options: SearchFrontEndOptions, groups: Sequence[RecordingGroups], output: Output) -> str:
    search = _run_search(options, groups)
    write_front_end_search(output, search)
    if search.skip_reason:
        return f"skipped, because {search.skip_reason}"
    initial, selected = search.candidates[0], search.candidates[search.selected_index]
    settings = " ".join(format_config_lines({name: selected[name] for name in _SEARCH_SPACE}))
    return (
        f"{settings}, of {len(search.candidates)} candidates; "
        f"minimum Cllr {selected[OBJECTIVE]:.3f}, from {initial[OBJECTIVE]:.3f}"
    )


def search_front_end(options: SearchFrontEndOptions) -> str:
    data = DataDir.open(options.data)
    groups = plan_speaker_groups(data, options.seed)
    audio = (name for recording in chain(*chain(*groups)) for name in list_audio_filenames(recording.source))
    output = Output(options.output_directory, "search_front_end", options, data.list_tables(), audio)
    return output.make(partial(_write_search, options, groups, output))


if __name__ == "__main__":
    cli.run_command(search_front_end, SearchFrontEndOptions, __doc__, config=True)
