"""TIMIT in its common layouts: either letter case, any nesting, and several audio file extensions."""

import re
from pathlib import Path
from typing import NamedTuple

from spkmi.errors import InputError, format_names
from spkmi.io.alignments import CTM, read_phn, write_ctm
from spkmi.io.directory_tree import walk_files
from spkmi.io.wav_scp import DecodeCommand
from spkmi.runtime.output import Output
from spkmi.storage.corpus_description import write_corpus_description
from spkmi.storage.data_directory import Utterance, write_data_dir

SAMPLE_RATE = 16000
CORPUS_NAME = "TIMIT"
_SPEAKER_COUNT, _SENTENCE_COUNT = 630, 6300
# NLTK's sample puts the dialect region before the speaker.
_SPEAKER_PATTERN = re.compile(r"(?:dr\d-)?([mf][a-z]{3}\d)")
# In order of preference. Kaggle's copy has both SA1.WAV and SA1.WAV.wav.
_AUDIO_EXTENSIONS = ("wav", "sph", "wav.wav", "flac")


class Sentence(NamedTuple):
    speaker: str
    audio: Path
    labels: Path


def find_sentences(root: Path) -> dict[str, Sentence]:
    """Find the sentences at any depth below `root`, by utterance id."""
    files: dict[tuple[str, str], dict[str, Path]] = {}
    for path in walk_files(root):
        speaker_match = _SPEAKER_PATTERN.fullmatch(path.parent.name.lower())
        sentence, _, extension = path.name.lower().partition(".")
        if speaker_match and re.fullmatch(r"s[aix]\d+", sentence) and extension in ("phn", *_AUDIO_EXTENSIONS):
            files.setdefault((speaker_match[1], sentence), {}).setdefault(extension, path)
    if not files:
        raise InputError(f"`timit` must be LDC93S1, with a directory such as FCJF0 of SA1.WAV and SA1.PHN, got {root}")
    if unpaired := [str(min(paths.values())) for paths in files.values() if "phn" not in paths or len(paths) < 2]:
        raise InputError(f"expected audio and a .PHN file, got only {format_names(unpaired)}. Copy the corpus again.")
    sentences = {}
    for (speaker, sentence), paths in files.items():
        audio = next(paths[extension] for extension in _AUDIO_EXTENSIONS if extension in paths)
        sentences[f"{speaker}-{sentence}"] = Sentence(speaker, audio, paths["phn"])
    return sentences


def write_corpus(output: Output, sentences: dict[str, Sentence], corpus_name: str) -> str:
    """Write all/ with phones.ctm for `sentences`. An incomplete TIMIT is not reported under the name TIMIT."""
    utterances = (
        Utterance(name, speaker, speaker[0], DecodeCommand((audio,)).format_entry())
        for name, (speaker, audio, _) in sentences.items()
    )
    write_data_dir(output, utterances, "all/")
    alignments = {name: read_phn(sentence.labels, SAMPLE_RATE) for name, sentence in sentences.items()}
    write_ctm(output.stage(f"all/{CTM}"), alignments)
    speaker_count = len({sentence.speaker for sentence in sentences.values()})
    summary, warnings = f"{speaker_count} speakers, {len(sentences)} sentences", []
    if corpus_name == CORPUS_NAME and (speaker_count, len(sentences)) != (_SPEAKER_COUNT, _SENTENCE_COUNT):
        corpus_name = f"TIMIT layout, {speaker_count} speakers"
        warnings.append(f"This copy has {summary}; the complete TIMIT has {_SPEAKER_COUNT} and {_SENTENCE_COUNT}.")
    write_corpus_description(output, corpus_name, [], warnings)
    return summary
