#!/usr/bin/env python3
"""Synthesise a small corpus in the layout of SRE04 and SRE05, with the irregularities of NIST's lists.

Writes sre04/, sre05_train/, sre05_test/ and keys/ for prepare_sre, and the true phones in phones.ctm.
"""

import itertools
import string
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from spkmi.corpora.nist import GENDER_DIRECTORIES
from spkmi.corpora.synthesis import Voice, apply_random_channel
from spkmi.io.text_tables import write_rows
from spkmi.runtime import cli
from spkmi.runtime.logging import show_progress
from spkmi.runtime.options import CommandOptions, argument
from spkmi.runtime.output import Output
from spkmi.settings import option

_SAMPLE_RATE = 8000
_SPEAKER_LIST = "keys/speaker_list"
_SRE04_KEY = "keys/sre04_key-v2.txt"
_SRE05_KEY = "keys/sre05-key-v7b.txt"


@dataclass(frozen=True, kw_only=True)
class SynthesizeSreOptions(CommandOptions):
    corpus: Path = argument("output directory")
    background_speakers: int = option(40, "number of background speakers", minimum=2, maximum=2000)
    eval_speakers: int = option(32, "number of evaluation speakers", minimum=4, maximum=2000)
    tests_per_speaker: int = option(6, "test calls of each evaluation speaker", minimum=1, maximum=50)
    train_seconds: float = option(16.0, "duration of a background or enrolment side", minimum=1, maximum=600)
    test_seconds: float = option(5.0, "duration of a test side", minimum=1, maximum=600)
    seed: int = option(0, "seed of the voices and the utterances", minimum=0)


class _Speaker(NamedTuple):
    pin: int
    gender: str
    voice: Voice


class _CorpusWriter:
    """A writer of recordings, which collects the rows of the corpus's tables."""

    def __init__(self, output: Output, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.tables: dict[str, list[tuple[object, ...]]] = defaultdict(list)
        self._output = output
        self._segments: Iterator[str] = map("".join, itertools.product(string.ascii_lowercase[:23], repeat=4))

    def add_row(self, table: str, *fields: object) -> None:
        self.tables[table].append(fields)

    def write_recording(self, directory: str, speaker: _Speaker, seconds: float, channel: str | None = None) -> str:
        """Write `seconds` of `speaker` into `directory`, in stereo if there is a `channel`. Return the segment name."""
        segment, rng = next(self._segments), self.rng
        samples, labels = speaker.voice.add_session_variation(rng).synthesize_utterance(seconds, _SAMPLE_RATE, rng)
        samples = apply_random_channel(samples, rng)
        if channel:
            # The other channel is loud noise, so reading the wrong channel changes the results visibly.
            noise = rng.uniform(-0.3, 0.3, len(samples))
            samples = np.column_stack([samples, noise] if channel == "a" else [noise, samples])
        soundfile.write(self._output.stage(f"{directory}/{segment}.sph"), samples, _SAMPLE_RATE, "ULAW", format="NIST")
        letter, year = (channel or "a").upper(), "sre2004" if directory.startswith("sre04") else "sre2005"
        for start, end, phone in labels:
            self.add_row("phones.ctm", segment, letter, start / _SAMPLE_RATE, (end - start) / _SAMPLE_RATE, phone)
        self.add_row(_SPEAKER_LIST, speaker.pin, speaker.gender, year, segment, letter)
        return segment

    def draw_speakers(self, count: int, first_pin: int, progress_label: str) -> Iterator[_Speaker]:
        for index in show_progress(range(count), progress_label):
            gender = "mf"[index % 2]
            yield _Speaker(first_pin + index, gender, Voice.from_rng(gender, self.rng))


def _add_background(writer: _CorpusWriter, options: SynthesizeSreOptions) -> None:
    """Add SRE04 to `writer`. As in NIST's lists, model ids are not PINs, and the key has no training segments.

    Every third speaker has two models and no test.
    """
    model_ids = itertools.count(3000)
    for index, speaker in enumerate(writer.draw_speakers(options.background_speakers, 1000, "background voices")):
        for part in ("train", "train" if index % 3 == 2 else "test"):
            segment = writer.write_recording(f"sre04/{part}/data", speaker, options.train_seconds)
            if part == "train":
                training_list = f"sre04/train/{GENDER_DIRECTORIES[speaker.gender]}/1side.trn"
                writer.add_row(training_list, next(model_ids), f"{segment}.sph")
            else:
                gender = speaker.gender.upper()
                writer.add_row(_SRE04_KEY, segment, "E", f"call{segment}", "B", "1s", speaker.pin, gender)
            # A later year reuses the segment name for another speaker.
            writer.add_row(_SPEAKER_LIST, 9000, speaker.gender, "sre2006", segment, "A")


def _add_evaluation(writer: _CorpusWriter, options: SynthesizeSreOptions) -> None:
    """Add SRE05 to `writer`.

    The first speaker also has a model without trials, a model in the errata, and a test call in the errata.
    """
    speaker_by_model: dict[str, _Speaker] = {}
    tests: list[tuple[str, str, str]] = []

    def add_model(model: str, speaker: _Speaker, channel: str) -> None:
        segment = writer.write_recording("sre05_train/data/speech", speaker, options.train_seconds, channel)
        training_list = f"sre05_train/data/{GENDER_DIRECTORIES[speaker.gender]}/1conv4w.trn"
        writer.add_row(training_list, model, f"{segment}.sph:{channel.upper()}")

    def add_test(model: str, speaker: _Speaker, channel: str) -> str:
        segment = writer.write_recording("sre05_test/data/speech", speaker, options.test_seconds, channel)
        fields = segment, "ENG", f"call{segment}", channel, speaker.pin, "x", "x", speaker.gender
        writer.add_row(_SRE05_KEY, model.lower(), *fields)
        tests.append((speaker.gender, segment, channel))
        return segment

    for index, speaker in enumerate(writer.draw_speakers(options.eval_speakers, 5000, "evaluation voices")):
        model = f"M{7000 + index}"
        model_channel, *test_channels = writer.rng.choice(["a", "b"], 1 + options.tests_per_speaker).tolist()
        add_model(model, speaker, model_channel)
        for channel in test_channels:
            add_test(model, speaker, channel)
        speaker_by_model[model] = speaker

    unused_model, withdrawn_model, speaker = "M9000", "M9001", speaker_by_model["M7000"]
    add_model(unused_model, speaker, "a")
    add_model(withdrawn_model, speaker, "b")
    speaker_by_model[withdrawn_model] = speaker
    writer.add_row("keys/model-errors-v0.txt", withdrawn_model)
    writer.add_row("keys/testseg-error-v1.txt", add_test(withdrawn_model, speaker, "a"), "M0000")
    for model, (gender, segment, channel) in itertools.product(speaker_by_model, tests):
        if gender == speaker_by_model[model].gender:
            writer.add_row("keys/1conv4w-1conv4w.ndx", model, gender, segment, channel)


def _write_corpus(options: SynthesizeSreOptions, output: Output) -> str:
    writer = _CorpusWriter(output, options.seed)
    _add_background(writer, options)
    _add_evaluation(writer, options)
    for name, rows in writer.tables.items():
        write_rows(output.stage(name), rows)
    test_count = options.eval_speakers * options.tests_per_speaker
    return f"{options.background_speakers + options.eval_speakers} synthetic voices, {test_count} test calls"


def synthesize_sre(options: SynthesizeSreOptions) -> str:
    output = Output(options.corpus, "synthesize_sre", options)
    return output.make(partial(_write_corpus, options, output))


if __name__ == "__main__":
    cli.run_command(synthesize_sre, SynthesizeSreOptions, __doc__)
