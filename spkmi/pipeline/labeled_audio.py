"""Phone labels joined with the audio of a data directory, loaded as the units from which frames are sampled."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.errors import InputError, format_names, raise_problems
from spkmi.frontend.cepstra import PHONE_MFCC, CepstralExtractor
from spkmi.io.alignments import CTM
from spkmi.io.audio import Audio
from spkmi.io.wav_scp import list_audio_paths
from spkmi.phonetic.frame_sampling import SamplingUnit, Sentence
from spkmi.phonetic.phone_classes import PhoneClasses
from spkmi.pipeline.feature_extraction import Waveform
from spkmi.pipeline.phone_labels import PhoneClassOptions, PhoneLabels, load_phone_labels
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, channel_option, option_group, skip_bad_option
from spkmi.runtime.output import Output
from spkmi.settings import Settings
from spkmi.storage.data_directory import DataDir, Recording, group_by_speaker
from spkmi.storage.recordings import read_utterances


@dataclass(frozen=True)
class LabeledAudioOptions(Settings):
    """The option group of the commands that read audio with phone labels."""

    phone_classes: PhoneClassOptions = option_group(PhoneClassOptions)
    front_end: CepstralExtractor = option_group(PHONE_MFCC)
    channel: int | None = channel_option()
    skip_bad: bool = skip_bad_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.front_end.delta_order:
            raise InputError(
                "`delta_order` must be 0, because sampled frames have no adjacent frames for derivatives, "
                f"got {self.front_end.delta_order}"
            )

    @property
    def classes(self) -> PhoneClasses:
        return self.phone_classes.table


@dataclass(frozen=True)
class SpeakerShard:
    """The labelled recordings of one speaker, which one job loads."""

    speaker: str
    recordings: list[Recording]  # with only this speaker's segments
    labels: PhoneLabels
    class_indices: dict[str, int]  # by phone name
    options: LabeledAudioOptions

    def load_sentences(self) -> tuple[list[Sentence], list[str]]:
        """Return the sentences, sorted by id, and a message for each unusable utterance."""
        front_end, sample_rate = self.options.front_end, self.options.front_end.sample_rate
        sentences, problems = [], []
        for recording in self.recordings:
            for name, samples in read_utterances(recording, sample_rate, self.options.channel, Counter()):
                if isinstance(samples, InputError) and self.options.skip_bad:
                    log.warning("skipped utterance %s: %s", name, samples)
                    sentences.append(Sentence(name, np.zeros(0, np.float32), np.zeros((0, 3), int)))
                elif isinstance(samples, InputError):
                    problems.append(f"utterance {name}: {samples}")
                elif overruns := self.labels.describe_overruns({name: len(samples) / sample_rate}):
                    problems += overruns
                else:
                    waveform = Waveform(Audio(samples, sample_rate))
                    denoised = waveform.get_samples(front_end)[:]
                    spans = self.labels.compute_class_spans(name, self.class_indices, sample_rate, len(samples))
                    sentences.append(
                        Sentence(name, denoised, spans, samples if waveform.removed_disturbances else None)
                    )
        return sorted(sentences, key=lambda sentence: sentence.name), problems


type UnitFunction[Result] = Callable[[SpeakerShard, list[SamplingUnit]], Result]


def _process_shard[Result](
    function: UnitFunction[Result], pooled: bool, shard: SpeakerShard
) -> tuple[Result, list[str]]:
    """Return the result of `function` on the units of `shard`, and a message for each unusable utterance."""
    sentences, problems = shard.load_sentences()
    groups = {shard.speaker: sentences} if pooled and sentences else {item.name: [item] for item in sentences}
    units = [
        SamplingUnit.from_sentences(
            name, shard.speaker, group, len(shard.options.classes.names), shard.options.front_end
        )
        for name, group in groups.items()
    ]
    return function(shard, units), problems


@dataclass(frozen=True)
class LabeledAudio:
    """A data directory with audio, and the CTM file that labels it."""

    data: DataDir
    ctm: Path
    options: LabeledAudioOptions
    _cached_units: dict[bool, list[SamplingUnit]] = field(default_factory=dict, repr=False)

    @classmethod
    def from_directory(cls, path: Path, options: LabeledAudioOptions, ctm: Path | None = None) -> LabeledAudio:
        """Open the data directory `path`. The default `ctm` is its phones.ctm."""
        return cls(DataDir.open(path), ctm or path / CTM, options)

    def _make_speaker_shards(self) -> list[SpeakerShard]:
        utt2spk = self.data.utt2spk
        labels = load_phone_labels(self.ctm, utt2spk, self.data.path)
        class_indices = labels.require_class_indices(self.options.classes)
        recordings: dict[str, list[Recording]] = {}
        for recording in self.data.read_recordings():
            for speaker in dict.fromkeys(utt2spk[segment.utterance] for segment in recording.segments):
                segments = [segment for segment in recording.segments if utt2spk[segment.utterance] == speaker]
                recordings.setdefault(speaker, []).append(recording._replace(segments=segments))
        return [
            SpeakerShard(speaker, recordings[speaker], labels.select_utterances(names), class_indices, self.options)
            for speaker, names in group_by_speaker(utt2spk).items()
        ]

    def map_speakers[Result](
        self, function: UnitFunction[Result], jobs: Jobs, label: str, *, pooled: bool
    ) -> Iterator[Result]:
        """Yield `function` of each speaker's shard and units: one unit if `pooled`, or else one for each sentence.

        After the last result, one InputError reports all unusable utterances.
        """
        problems = []
        for result, shard_problems in jobs.map(
            partial(_process_shard, function, pooled), self._make_speaker_shards(), label
        ):
            problems += shard_problems
            yield result
        raise_problems(problems, self.data.path)

    def load_units(self, jobs: Jobs, *, pooled: bool) -> list[SamplingUnit]:
        """Load one unit for each speaker if `pooled`, or else for each sentence. The result is cached in memory."""
        if pooled not in self._cached_units:
            units_by_speaker = self.map_speakers(lambda _, units: units, jobs.to_local(), "audio", pooled=pooled)
            self._cached_units[pooled] = [unit for units in units_by_speaker for unit in units]
        return self._cached_units[pooled]

    def compute_natural_ratio(self, frame_counts: Ints) -> Floats:
        """Normalise `frame_counts`, shape (classes,), to proportions. Raise InputError if a class has no frames."""
        counts = zip(self.options.classes.names, frame_counts, strict=True)
        if empty_classes := [name for name, count in counts if not count]:
            raise InputError(
                f"{self.ctm}: every class must have a complete frame, got none for {format_names(empty_classes)}. "
                "Merge that class with another, or exclude it."
            )
        return frame_counts / frame_counts.sum()


def create_audio_output(
    directory: Path, step: str, options: CommandOptions, sources: Iterable[LabeledAudio], inputs: Iterable[Path] = ()
) -> Output:
    """Describe the output of `step`, which reads the tables, labels and audio of `sources`, and the files `inputs`."""
    tables, audio_paths = list(inputs), []
    for source in sources:
        tables += [*source.data.list_tables(), source.ctm, *source.options.phone_classes.paths]
        audio_paths += [path for item in source.data.read_recordings() for path in list_audio_paths(item.source)]
    return Output(directory, step, options, tables, audio_paths)
