"""speechocean762, which is distributed as Kaldi data directories with paths relative to its root."""

from pathlib import Path

from spkmi.corpora.openslr import find_corpus_root
from spkmi.io.text_tables import write_rows
from spkmi.io.wav_scp import DecodeCommand
from spkmi.runtime.output import Output
from spkmi.storage.corpus_description import write_corpus_description
from spkmi.storage.data_directory import DataDir, Utterance, write_data_dir

ROOT_NAME = "speechocean762"
_DESCRIPTION = (
    "speechocean762 is by J. Zhang and others, and SpeechOcean (OpenSLR 101). Its speakers are learners of English. "
    "It includes no phone times, so they are model-labelled, by forced alignment, unless --ctm supplied them."
)


def open_subset(corpus: Path, subset: str) -> DataDir:
    return DataDir.open(find_corpus_root(corpus, ROOT_NAME, f"{subset}/wav.scp") / subset)


def write_corpus(output: Output, subset: DataDir) -> str:
    """Write all/ for `subset`. The audio comes from its wav.scp, because WAVE/ also has files of no subset."""
    genders = subset.read_genders()
    audio = subset.read_utterance_table("wav.scp")
    utterances = (
        Utterance(
            name, speaker, genders.get(speaker), DecodeCommand((subset.path.parent / audio[name],)).format_entry()
        )
        for name, speaker in subset.utt2spk.items()
    )
    write_data_dir(output, utterances, "all/")
    write_rows(output.stage("all/text"), subset.read_utterance_table("text").items())
    write_corpus_description(output, f"{ROOT_NAME} {subset.path.name}", [_DESCRIPTION])
    return f"{len(set(subset.utt2spk.values()))} speakers, {len(audio)} utterances"
