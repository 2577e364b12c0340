#!/usr/bin/env python3
"""Build background, enrolment and test directories, and trials, from LibriSpeech.

Consecutive files of a chapter are concatenated into recordings and read at the band's sample rate. No audio is copied.
"""

from dataclasses import dataclass
from pathlib import Path

from spkmi.corpora.librispeech import ROOT_NAME, SPEAKER_TABLE, LibriSpeechOptions, build_protocol, read_chapters
from spkmi.corpora.openslr import find_corpus_root
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, option_group, overwrite_option
from spkmi.runtime.output import Output


@dataclass(frozen=True, kw_only=True)
class PrepareLibriSpeechOptions(CommandOptions):
    corpus: Path = argument(f"directory with {SPEAKER_TABLE} and the subsets")
    data: Path = argument("output directory for background/, enroll/ and test/")
    protocol: LibriSpeechOptions = option_group(LibriSpeechOptions)
    overwrite: bool = overwrite_option()


def prepare_librispeech(options: PrepareLibriSpeechOptions) -> str:
    root = find_corpus_root(options.corpus, ROOT_NAME, SPEAKER_TABLE)
    background = read_chapters(root, options.protocol.background)
    evaluation = read_chapters(root, options.protocol.eval)
    audio = (path for chapter in background + evaluation for path in chapter.files)
    output = Output(options.data, "prepare_librispeech", options, [root / SPEAKER_TABLE], audio)
    return output.make(lambda: build_protocol(root, background, evaluation, options.protocol).write_directories(output))


if __name__ == "__main__":
    cli.run_command(prepare_librispeech, PrepareLibriSpeechOptions, __doc__)
