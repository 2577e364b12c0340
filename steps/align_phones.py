#!/usr/bin/env python3
"""Align English transcripts to phones with PocketSphinx.

The labels are model-labelled ARPAbet. An out-of-vocabulary word becomes spn (spoken noise), which has no class.
Utterances that cannot be aligned are listed, with the reason, in <ctm>.unaligned.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from pathlib import Path

from spkmi.arrays import add_fields
from spkmi.errors import InputError, raise_problems
from spkmi.io.alignments import write_ctm
from spkmi.io.audio import Audio
from spkmi.io.text_tables import read_keyed_table, read_rows, write_rows
from spkmi.io.wav_scp import list_audio_paths
from spkmi.phonetic.forced_alignment import (
    ALIGNER_SAMPLE_RATE,
    AlignmentError,
    ForcedAligner,
    Pronunciation,
    collect_vocabulary,
)
from spkmi.phonetic.phone_classes import SPOKEN_NOISE, Phone, normalize_phone
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import (
    CommandOptions,
    argument,
    channel_option,
    jobs_option,
    overwrite_option,
    skip_bad_option,
)
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.data_directory import DataDir, Recording
from spkmi.storage.recordings import read_utterances, shard_recordings


@dataclass(frozen=True, kw_only=True)
class AlignPhonesOptions(CommandOptions):
    data: Path = argument("data directory with text, and wav.scp at 16 kHz or more")
    ctm: Path = argument("output file; other steps read <data>/phones.ctm by default")
    lexicon: Path | None = option(None, "pronunciations of words that are not in CMUdict, as in Kaldi's lexicon.txt")
    channel: int | None = channel_option()
    skip_bad: bool = skip_bad_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


@dataclass
class _AlignmentResult:
    aligned: list[tuple[str, list[Phone]]] = field(default_factory=list)
    unaligned: list[tuple[str, str]] = field(default_factory=list)  # utterance and reason
    read_errors: list[str] = field(default_factory=list)
    unknown_words: list[str] = field(default_factory=list)


def _read_lexicon(path: Path, vocabulary: Collection[str]) -> tuple[Pronunciation, ...]:
    """Read the entries of `path` for `vocabulary`. Jobs get these entries, because `path` may be a pipe."""
    return tuple(
        Pronunciation(
            row.fields[0].lower(),
            " ".join(normalize_phone(phone).upper() for phone in row.fields[1:]) or "?",
            str(row.make_error("is not a pronunciation. Expected a word and then its ARPAbet phones.")),
        )
        for row in read_rows(path)
        if row.fields[0].lower() in vocabulary
    )


# Each process loads the acoustic model once.
_load_aligner = cache(ForcedAligner)


def _align_shard(
    lexicon: tuple[Pronunciation, ...], channel: int | None, shard: tuple[list[Recording], dict[str, str]]
) -> _AlignmentResult:
    """Align `shard`, which has recordings and the transcript of each of their utterances."""
    recordings, texts = shard
    result = _AlignmentResult()
    for recording in recordings:
        for utterance, samples in read_utterances(recording, ALIGNER_SAMPLE_RATE, channel, Counter()):
            if isinstance(samples, InputError):
                result.read_errors.append(f"utterance {utterance}: {samples}")
                result.unaligned.append((utterance, str(samples)))
                continue
            pcm = Audio(samples, ALIGNER_SAMPLE_RATE).to_pcm16().tobytes()
            try:
                phones, unknown_words = _load_aligner(lexicon).align_transcript(pcm, texts[utterance])
            except AlignmentError as reason:
                result.unaligned.append((utterance, str(reason)))
            else:
                result.aligned.append((utterance, phones))
                result.unknown_words += unknown_words
    return result


def _align_recordings(options: AlignPhonesOptions, recordings: Sequence[Recording], jobs: Jobs) -> _AlignmentResult:
    texts = read_keyed_table(options.data / "text")
    lexicon = _read_lexicon(options.lexicon, collect_vocabulary(texts.values())) if options.lexicon else ()
    shards = []
    for shard in shard_recordings(recordings):
        utterances = [segment.utterance for recording in shard for segment in recording.segments]
        shards.append((shard, {utterance: texts.get(utterance, "") for utterance in utterances}))
    results = jobs.map(partial(_align_shard, lexicon, options.channel), shards, "alignment", holds_gil=True)
    return reduce(add_fields, results)


def _write_alignment(options: AlignPhonesOptions, recordings: Sequence[Recording], output: Output) -> str:
    unaligned_name = f"{options.ctm.name}.unaligned"
    ctm_path, unaligned_path = output.stage(options.ctm.name), output.stage(unaligned_name)
    result = _align_recordings(options, recordings, options.jobs.bind_output(output))
    if not options.skip_bad:
        raise_problems(result.read_errors, options.data / "wav.scp")
    if not result.aligned:
        raise InputError(
            f"no utterance of {options.data} could be aligned ({': '.join(min(result.unaligned))}). "
            "Check that its text is English."
        )
    write_ctm(ctm_path, dict(result.aligned))
    write_rows(unaligned_path, sorted(result.unaligned))
    for word, count in Counter(result.unknown_words).most_common():
        log.info("not in the dictionary: %s (%d)", word, count)
    summary = f"{len(result.aligned)} utterances aligned; {len(result.unaligned)} failed, listed in {unaligned_name}"
    if result.unknown_words:
        summary += f"; {len(result.unknown_words)} unknown words are {SPOKEN_NOISE}, and the log lists them"
    return summary


def align_phones(options: AlignPhonesOptions) -> str:
    data = DataDir.open(options.data)
    recordings = data.read_recordings()
    inputs = [*data.list_tables(), *filter(None, [options.lexicon])]
    audio = (path for recording in recordings for path in list_audio_paths(recording.source))
    output = Output(options.ctm.parent, "align_phones", options, inputs, audio, name=options.ctm.name)
    return output.make(partial(_write_alignment, options, recordings, output))


if __name__ == "__main__":
    cli.run_command(align_phones, AlignPhonesOptions, __doc__)
