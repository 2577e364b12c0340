#!/usr/bin/env python3
"""Split each speaker's labelled sentences at random into train/, search/ and test/."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.errors import InputError, format_names
from spkmi.io.alignments import CTM, read_ctm, write_ctm
from spkmi.pipeline.phone_labels import ctm_option
from spkmi.runtime import cli
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.seeds import create_rng
from spkmi.settings import option
from spkmi.storage.data_directory import DataDir, group_by_speaker
from spkmi.storage.phone_ratios import SPLIT_COUNTS
from spkmi.storage.versioned_json import write_versioned_json


@dataclass(frozen=True, kw_only=True)
class SplitSentencesOptions(CommandOptions):
    data: Path = argument("data directory with audio")
    output_directory: Path = argument(f"parent of the three data directories, each with its {CTM}", metavar="out")
    ctm: Path | None = ctm_option()
    num_train: int = option(5, "training sentences of each speaker", minimum=1)
    num_search: int = option(2, "search sentences of each speaker", minimum=1)
    num_test: int = option(3, "test sentences of each speaker, at most", minimum=1)
    min_test: int = option(3, "a speaker with fewer labelled sentences left for testing is dropped", minimum=1)
    seed: int = option(0, "seed of the split", minimum=0)
    overwrite: bool = overwrite_option()

    @property
    def min_sentence_count(self) -> int:
        return self.num_train + self.num_search + min(self.min_test, self.num_test)


def _assign_sentences(
    options: SplitSentencesOptions, utt2spk: Mapping[str, str], labeled_utterances: Container[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the utterances of each subset, and the speakers that have too few `labeled_utterances`."""
    search_start, test_start = options.num_train, options.num_train + options.num_search
    subsets: dict[str, list[str]] = {"train": [], "search": [], "test": []}
    dropped_speakers = []
    for speaker, utterances in group_by_speaker(utt2spk).items():
        # Shuffling before the unlabelled utterances are removed keeps most of the split when the aligner changes.
        order = create_rng(speaker, options.seed).permutation(len(utterances))
        shuffled = [utterances[index] for index in order if utterances[index] in labeled_utterances]
        if len(shuffled) < options.min_sentence_count:
            dropped_speakers.append(speaker)
            continue
        subsets["train"] += shuffled[:search_start]
        subsets["search"] += shuffled[search_start:test_start]
        subsets["test"] += shuffled[test_start : test_start + options.num_test]
    return subsets, dropped_speakers


def _write_subsets(options: SplitSentencesOptions, data: DataDir, ctm: Path, output: Output) -> str:
    alignment, min_count = read_ctm(ctm), options.min_sentence_count
    subsets, dropped = _assign_sentences(options, data.utt2spk, alignment)
    speaker_count = len(subsets["train"]) // options.num_train
    if speaker_count < 2:
        raise InputError(
            f"{ctm} must label {min_count} sentences for at least 2 speakers of {data.path}, got {speaker_count}. "
            "Check its ids, or lower `num_train`, `num_search` and `num_test`."
        )
    if dropped:
        log.warning("dropped %s, with fewer than %d labelled sentences", format_names(dropped), min_count)
    for name, utterances in subsets.items():
        data.copy_to(output, utterances, prefix=f"{name}/")
        write_ctm(output.stage(f"{name}/{CTM}"), {utterance: alignment[utterance] for utterance in utterances})
    counts = {name: len(utterances) for name, utterances in subsets.items()}
    unlabeled = data.utt2spk.keys() - alignment.keys()
    write_versioned_json(
        output.stage(SPLIT_COUNTS), counts | {"unlabelled": len(unlabeled), "dropped_speakers": len(dropped)}
    )
    sizes = ", ".join(f"{count} {name}" for name, count in counts.items())
    return f"{speaker_count} speakers: {sizes} sentences; {len(unlabeled)} unlabelled, {len(dropped)} speakers dropped"


def split_sentences(options: SplitSentencesOptions) -> str:
    data, ctm = DataDir.open(options.data), options.ctm or options.data / CTM
    output = Output(options.output_directory, "split_sentences", options, [*data.list_tables(), ctm])
    return output.make(partial(_write_subsets, options, data, ctm, output))


if __name__ == "__main__":
    cli.run_command(split_sentences, SplitSentencesOptions, __doc__)
