#!/usr/bin/env python3
"""Split one data directory into background/, enroll/ and test/, with trials, for verification.

No speaker is in both the background and the trials. With utt2session, no session is in both enroll/ and test/.
Copies of a recording count once, as do two microphones' recordings of it. They are matched as by the leakage check.
Long recordings are cut into segments, and in stereo recordings the channel with speech is selected.
measured/ has up to a few hours of all the speakers, for measure_information.
<data>/options has the options of egs/sre05 that suit the data: the band, the model size and the normalisation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path

from spkmi.dsp.bandwidth import BAND_SAMPLE_RATES
from spkmi.errors import InputError, raise_problems
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.io import kaldi_scp
from spkmi.io.text_tables import read_keyed_table, write_rows
from spkmi.io.trials import read_trials, write_trials
from spkmi.io.wav_scp import list_audio_paths, select_channel
from spkmi.protocols.deduplication import Duplicates
from spkmi.protocols.duplicates import group_by_key
from spkmi.protocols.pair_lists import resolve_pairs, write_utterance_models
from spkmi.protocols.scanning import (
    VECTOR_SECONDS,
    Clip,
    FeatureSource,
    choose_band,
    scan_audio,
    scan_features,
)
from spkmi.protocols.splitting import (
    MIN_BACKGROUND_SPEAKERS,
    Split,
    SplitOptions,
    check_speaker_count,
    choose_gaussian_count,
    group_clips,
    has_enough_sessions,
    sample_background,
    sample_measurement_set,
    sample_split,
    subsample_utterances,
)
from spkmi.protocols.trial_sampling import sample_trials
from spkmi.protocols.verification import Trial
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import (
    CommandOptions,
    argument,
    channel_option,
    jobs_option,
    option_group,
    overwrite_option,
    skip_bad_option,
)
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.archives import VECTOR_SCRIPTS
from spkmi.storage.corpus_description import DEFAULT_CORPUS_NAME, write_corpus_description
from spkmi.storage.data_directory import (
    UTT2GROUPS,
    UTT2SESSION,
    DataDir,
    Segment,
    list_subset_inputs,
    write_speaker_tables,
    write_subset,
)

_SCRIPTS = (*VECTOR_SCRIPTS, "feats.scp")
_MAX_IMPOSTORS_PER_MODEL = 1000


@dataclass(frozen=True, kw_only=True)
class SplitSpeakersOptions(CommandOptions):
    all: Path = argument("data directory with audio, features or embeddings")
    data: Path = argument("output directory for the data directories")
    trials: Path | None = option(
        None, "pairs of utterances or paths, as in VoxCeleb; other speakers are the background"
    )
    split: SplitOptions = option_group(SplitOptions)
    corpus_name: str = option(DEFAULT_CORPUS_NAME, "name of the corpus in the report")
    own_feats: bool = option(True, "use the first of xvector.scp, ivector.scp and feats.scp that exists, not wav.scp")
    band: str = option(
        "auto", "band of the front ends; auto detects it in the audio", choices=("auto", *BAND_SAMPLE_RATES)
    )
    channel: int | None = channel_option()
    skip_bad: bool = skip_bad_option("skip unreadable recordings")
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _format_segment_row(clip: Clip, recording: str) -> list[object]:
    """Return the line of segments for `clip` of `recording`. Kaldi's scripts require an end time, and no channel."""
    name, start, end, _ = clip.segment
    return [name, recording, start, ceil((start + clip.utterance_seconds) * 1000) / 1000 if end is None else end]


@dataclass
class _Splitter:
    """The state of one run of the command."""

    options: SplitSpeakersOptions
    data: DataDir
    features: FeatureSource | None  # None for audio
    output: Output
    sessions: Mapping[str, str]  # by utterance; empty if they are unknown
    use_sessions: bool
    notes: list[str] = field(default_factory=list)  # sentences for the report

    @property
    def utt2session(self) -> Mapping[str, str]:
        """The sessions by which to split, if any."""
        return self.sessions if self.use_sessions else {}

    def write_split(self) -> str:
        """Split the data, write all outputs, and return the summary."""
        options, data = self.options, self.data
        pairs: list[Trial] = []
        if options.trials:
            pairs, note = resolve_pairs(read_trials(options.trials, allow_repeats=True), data, data)
            self.notes.append(note)
        else:
            check_speaker_count(data.utt2spk, self.utt2session)
        clips, dim = self._scan_clips(pairs)
        clips, pairs = self._remove_duplicates(clips, pairs)
        split, trials = self._split_by_pairs(clips, dim, pairs) if pairs else self._split_randomly(clips, dim)

        for name, set_clips in split._asdict().items():
            self._write_set(name, set_clips)
        self._write_measurement_set(clips, dim)
        if pairs:
            utt2spk = {clip.name: data.utt2spk[clip.name] for clip in split.enroll}
            write_utterance_models(self.output, utt2spk, data.read_genders())
        write_trials(self.output.stage("test/trials"), sorted(trials))
        input_summary = self._write_recipe_options(clips, split.background, dim)

        target_count = sum(trial.is_target for trial in trials)
        background_count, tested_count = (
            len({data.utt2spk[clip.utterance] for clip in set_clips}) for set_clips in (split.background, split.test)
        )
        return (
            f"{background_count} background and {tested_count} tested speakers, {target_count} target and "
            f"{len(trials) - target_count} impostor trials; {input_summary}; "
            f"sessions {'known' if data.read_sessions() else 'unknown'}"
        )

    def _get_unpaired_utt2spk(self, pairs: Sequence[Trial]) -> dict[str, str]:
        """Return utt2spk for the speakers that are not in `pairs`."""
        all_utt2spk = self.data.read_all_utt2spk()
        paired_speakers = {all_utt2spk[name] for pair in pairs for name in pair[:2]}
        utt2spk = {name: speaker for name, speaker in self.data.utt2spk.items() if speaker not in paired_speakers}
        if pairs and (count := len(set(utt2spk.values()))) < MIN_BACKGROUND_SPEAKERS:
            raise InputError(
                f"`trials` must leave at least {MIN_BACKGROUND_SPEAKERS} speakers for the background, got {count}. "
                "Add speakers that are not in the trials."
            )
        return utt2spk

    def _scan_clips(self, pairs: Sequence[Trial]) -> tuple[list[Clip], int]:
        """Scan the utterances of `pairs` and a sample of the others. Return the usable clips and the dimension."""
        options, data = self.options, self.data
        sampled = subsample_utterances(self._get_unpaired_utt2spk(pairs), self.utt2session, options.split.seed)
        paired = {name for pair in pairs for name in pair[:2] if name in data.utt2spk}
        if self.features:
            clips, errors, dim = scan_features(data, self.features.script, sampled | paired)
        else:
            jobs = options.jobs.bind_output(self.output)
            clips, errors = scan_audio(data, sampled | paired, paired, options.channel, jobs)
            dim = len(CepstralExtractor().column_names)
        messages = [f"utterance {name}: {error}" for name, error in errors.items()]
        if not options.skip_bad:
            raise_problems(messages, data.path)
        for message in messages:
            log.warning("skipped %s", message)
        excluded_counts = {
            "could not be read": len(errors),
            "exceed the limit on the corpus size": len(data.utt2spk) - len(sampled | paired),
        }
        self.notes += [
            f"Excluded: {count:,} recordings that {reason}." for reason, count in excluded_counts.items() if count
        ]
        return clips, dim

    def _report_exclusion(self, note: str) -> None:
        self.notes.append(note)
        log.warning("%s", note)

    def _remove_duplicates(self, clips: Sequence[Clip], pairs: Sequence[Trial]) -> tuple[list[Clip], list[Trial]]:
        """Return `clips` without copies, and `pairs` without those within one recording. Update the sessions."""
        duplicates = Duplicates(clips, self.data.utt2spk, self.sessions)
        distinct_clips, sessions = duplicates.remove_copies({name for pair in pairs for name in pair[:2]})
        distinct_pairs = [pair for pair in pairs if not duplicates.are_duplicates(pair.model, pair.utterance)]
        if pairs and not distinct_pairs:
            raise InputError("the two recordings of every pair of `trials` share speech. Pair different recordings.")
        if count := len(clips) - len(distinct_clips):
            self._report_exclusion(
                f"Excluded: {count:,} recordings that duplicate another, or appear under two speakers. "
                "data/log/split_speakers.log lists them."
            )
        if count := len(pairs) - len(distinct_pairs):
            self._report_exclusion(f"Excluded: {count:,} trials whose two recordings share speech.")
        if sessions != self.sessions and not has_enough_sessions(distinct_clips, self.data.utt2spk, sessions):
            self._report_exclusion("Each speaker's sessions are copies of one, so the trials lie within a session.")
            self.use_sessions = False
        self.sessions = sessions
        return distinct_clips, distinct_pairs

    def _split_randomly(self, clips: Sequence[Clip], dim: int) -> tuple[Split, list[Trial]]:
        options, utt2spk, genders = self.options.split, self.data.utt2spk, self.data.read_genders()
        split = sample_split(group_clips(clips, utt2spk, self.utt2session), dim, options)
        model2spk = {speaker: speaker for speaker in (utt2spk[clip.utterance] for clip in split.enroll)}
        test_utt2spk = {clip.name: utt2spk[clip.utterance] for clip in split.test}
        impostors = "of the same gender" if genders else "of either gender, which is easier than the same gender only"
        self.notes.append(
            f"{len(model2spk)} speakers were sampled for the trials (seed {options.seed}), and the others are the "
            f"background. A model is enrolled on at most about {options.enroll_seconds:g} s, "
            f"where a vector counts as {VECTOR_SECONDS:g} s, and is tested against impostors {impostors}."
        )
        return split, sample_trials(model2spk, test_utt2spk, genders, genders, _MAX_IMPOSTORS_PER_MODEL, options.seed)

    def _split_by_pairs(self, clips: Sequence[Clip], dim: int, pairs: Sequence[Trial]) -> tuple[Split, list[Trial]]:
        usable_names, utt2spk = {clip.name for clip in clips}, self._get_unpaired_utt2spk(pairs)
        trials = [pair for pair in pairs if usable_names.issuperset(pair[:2])]
        if len(trials) < len(pairs):
            self.notes.append(f"Excluded: {len(pairs) - len(trials):,} trials of recordings that could not be read.")
        groups = group_clips([clip for clip in clips if clip.utterance in utt2spk], utt2spk, self.utt2session)
        if not groups:
            raise InputError(f"no background recording of {self.data.path} can be read. See the warnings.")
        models, tests = {trial.model for trial in trials}, {trial.utterance for trial in trials}
        enroll, test = ([clip for clip in clips if clip.name in names] for names in (models, tests))
        return Split(sample_background(groups, dim, self.options.split), enroll, test), trials

    def _write_set(self, name: str, clips: Sequence[Clip]) -> None:
        """Write the data directory `name` for `clips`."""
        output, data, prefix = self.output, self.data, f"{name}/"
        clips = sorted(clips, key=lambda clip: clip.name)
        if self.features:
            write_subset(data, output, [clip.name for clip in clips], prefix, inherited_no_speech=())
        else:
            utt2spk = {clip.name: data.utt2spk[clip.utterance] for clip in clips}
            write_speaker_tables(output, utt2spk, prefix)
            data.copy_tables(output, ["spk2gender"], utt2spk.values(), prefix)
            self._write_audio_tables(clips, prefix)
        utt2groups = read_keyed_table(data.path / UTT2GROUPS) if data.find_files(UTT2GROUPS) else {}
        for table_name, table in ((UTT2SESSION, self.sessions), (UTT2GROUPS, utt2groups)):
            if table:
                rows = ((clip.name, table.get(clip.utterance, "")) for clip in clips)
                write_rows(output.stage(prefix + table_name), rows)

    def _write_audio_tables(self, clips: Sequence[Clip], prefix: str) -> None:
        """Write wav.scp under `prefix`, with an entry for each channel of `clips`, and segments if they need it."""
        entries, sources, rows = read_keyed_table(self.data.path / "wav.scp"), {}, []
        for name, recording_clips in group_by_key(clips, lambda clip: clip.recording).items():
            clips_by_channel = group_by_key(recording_clips, lambda clip: clip.segment.channel)
            for channel, channel_clips in clips_by_channel.items():
                recording = name if len(clips_by_channel) == 1 else f"{name}-channel{channel}"
                sources[recording] = entries[name] if channel is None else select_channel(entries[name], channel)
                rows += [_format_segment_row(clip, recording) for clip in channel_clips]
        write_rows(self.output.stage(f"{prefix}wav.scp"), sorted(sources.items()))
        if any(clip.segment._replace(channel=None) != Segment(clip.recording) for clip in clips):
            write_rows(self.output.stage(f"{prefix}segments"), sorted(rows))

    def _write_measurement_set(self, clips: Sequence[Clip], dim: int) -> None:
        """Write measured/ from `clips`, with complete utterances so that transcripts and phone times still apply."""
        data = self.data
        groups = group_clips(clips, data.utt2spk, self.utt2session)
        sample = sample_measurement_set(groups, dim, self.options.split.seed)
        if not self.features:
            segments = {part.utterance: part for recording in data.read_recordings() for part in recording.segments}
            sample = [
                clip._replace(segment=segments[clip.utterance]._replace(channel=clip.segment.channel))
                for clip in sample
            ]
            data.copy_tables(self.output, ["text"], (clip.utterance for clip in sample), "measured/")
        self._write_set("measured", sample)

    def _write_recipe_options(self, clips: Sequence[Clip], background: Sequence[Clip], dim: int) -> str:
        """Write the recipe's options and the corpus description, and return a summary of the input type."""
        values: dict[str, object] = {"num-gauss": choose_gaussian_count(background, dim)}
        band, band_reason = self.options.band, ""
        if self.features:
            self.features.write_marker(self.output)
            values["normalization"] = "auto" if self.utt2session else "none"
            values["use-vad"] = "true" if self.data.find_files("vad.scp") else "false"
        else:
            if band not in BAND_SAMPLE_RATES:
                band, band_reason = choose_band(clips, self.data.utt2spk)
            values["band"] = band
        write_rows(self.output.stage("options"), [[f"--{name}={value}" for name, value in values.items()]])
        write_corpus_description(self.output, self.options.corpus_name, self.notes, band_reason=band_reason)
        return f"{dim} features of {self.features.script}" if self.features else f"{band} band"


def split_speakers(options: SplitSpeakersOptions) -> str:
    data = DataDir.open(options.all)
    has_features = not data.find_files("wav.scp") or (options.own_feats and data.find_files(*_SCRIPTS))
    features = FeatureSource.from_directory(data, _SCRIPTS) if has_features else None
    if features:
        if options.band in BAND_SAMPLE_RATES or options.channel is not None:
            raise InputError(
                f"`band` and `channel` apply only to audio, but {options.all} has features. "
                "Omit them, or set `own_feats` false."
            )
        media = kaldi_scp.list_archives(data.read_utterance_table(features.script))
    else:
        media = [path for recording in data.read_recordings() for path in list_audio_paths(recording.source)]
    inputs = [*list_subset_inputs(data), *filter(None, [options.trials])]
    output = Output(options.data, "split_speakers", options, inputs, media)
    splitter = _Splitter(options, data, features, output, data.read_sessions(), options.split.use_sessions)
    return output.make(splitter.write_split)


if __name__ == "__main__":
    cli.run_command(split_speakers, SplitSpeakersOptions, __doc__)
