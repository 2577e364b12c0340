#!/usr/bin/env python3
"""Build one data directory, with phones.ctm, from all of TIMIT."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.corpora.timit import CORPUS_NAME, find_sentences, write_corpus
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option


@dataclass(frozen=True, kw_only=True)
class PrepareTimitOptions(CommandOptions):
    timit: Path = argument("LDC93S1, or any directory above the speakers' directories")
    data: Path = argument("output directory for all/")
    corpus_name: str = option(CORPUS_NAME, "name of the corpus in the report")
    overwrite: bool = overwrite_option()


def prepare_timit(options: PrepareTimitOptions) -> str:
    sentences = find_sentences(options.timit)
    files = (path for sentence in sentences.values() for path in (sentence.audio, sentence.labels))
    output = Output(options.data, "prepare_timit", options, media=files)
    return output.make(partial(write_corpus, output, sentences, options.corpus_name))


if __name__ == "__main__":
    cli.run_command(prepare_timit, PrepareTimitOptions, __doc__)
