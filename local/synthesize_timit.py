#!/usr/bin/env python3
"""Synthesise a corpus in the layout of TIMIT, with its true phone labels."""

import itertools
import string
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from spkmi.corpora.synthesis import Voice, apply_random_channel
from spkmi.corpora.timit import SAMPLE_RATE
from spkmi.io.text_tables import write_rows
from spkmi.runtime import cli
from spkmi.runtime.logging import show_progress
from spkmi.runtime.options import CommandOptions, argument
from spkmi.runtime.output import Output
from spkmi.settings import option

_SENTENCES = ("SA1", "SA2", "SI1", "SI2", "SI3", "SX1", "SX2", "SX3", "SX4", "SX5")


@dataclass(frozen=True, kw_only=True)
class SynthesizeTimitOptions(CommandOptions):
    corpus: Path = argument("output directory")
    speakers: int = option(48, "number of speakers; TIMIT has 630", minimum=2, maximum=10_000)
    seconds: float = option(2.0, "duration of a sentence; TIMIT's mean is 3", minimum=1, maximum=60)
    seed: int = option(0, "seed of the voices and the utterances", minimum=0)


def _write_corpus(options: SynthesizeTimitOptions, output: Output) -> str:
    rng = np.random.default_rng(options.seed)
    initials = map("".join, itertools.product(string.ascii_uppercase, repeat=3))
    for index in show_progress(range(options.speakers), "voices"):
        gender = "mf"[index % 2]
        directory = f"{'TRAIN' if index % 4 else 'TEST'}/DR{index % 8 + 1}/{gender.upper()}{next(initials)}0"
        voice = Voice.from_rng(gender, rng)
        for sentence in _SENTENCES:
            samples, labels = voice.add_session_variation(rng).synthesize_utterance(options.seconds, SAMPLE_RATE, rng)
            # TIMIT was recorded in one studio, so the channel varies less than on the telephone.
            samples = apply_random_channel(samples, rng, tap_deviation=0.1)
            soundfile.write(output.stage(f"{directory}/{sentence}.WAV"), samples, SAMPLE_RATE, "PCM_16", format="NIST")
            write_rows(output.stage(f"{directory}/{sentence}.PHN"), labels)
    return f"{options.speakers} synthetic voices, {len(_SENTENCES)} sentences each"


def synthesize_timit(options: SynthesizeTimitOptions) -> str:
    output = Output(options.corpus, "synthesize_timit", options)
    return output.make(partial(_write_corpus, options, output))


if __name__ == "__main__":
    cli.run_command(synthesize_timit, SynthesizeTimitOptions, __doc__)
