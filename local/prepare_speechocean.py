#!/usr/bin/env python3
"""Build one data directory, with transcripts, from a subset of speechocean762."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.corpora.speechocean import open_subset, write_corpus
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option


@dataclass(frozen=True, kw_only=True)
class PrepareSpeechoceanOptions(CommandOptions):
    corpus: Path = argument("the speechocean762 directory")
    data: Path = argument("output directory for all/")
    subset: str = option("train", "train or test")
    overwrite: bool = overwrite_option()


def prepare_speechocean(options: PrepareSpeechoceanOptions) -> str:
    subset = open_subset(options.corpus, options.subset)
    output = Output(options.data, "prepare_speechocean", options, subset.list_tables())
    return output.make(partial(write_corpus, output, subset))


if __name__ == "__main__":
    cli.run_command(prepare_speechocean, PrepareSpeechoceanOptions, __doc__)
