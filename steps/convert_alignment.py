#!/usr/bin/env python3
"""Convert .PHN files, MFA TextGrids or Kaldi's phone CTM to the CTM that the steps read.

Word-position suffixes (_B _E _I _S) and stress digits are removed. A label file must have the same relative path as its
audio, or be named for its utterance or recording. With segments, a recording's labels are cut into utterances, each
from its speaker's tier. Unmatched label files are reported. The ids of a CTM are utterances or audio file names.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.errors import InputError, format_names
from spkmi.io.alignments import Alignment, read_ctm, read_phone_symbols, write_ctm
from spkmi.phonetic.phone_classes import normalize_phone
from spkmi.protocols.label_conversion import map_ctm_ids, read_label_files
from spkmi.protocols.path_matching import LabelFiles, match_label_files
from spkmi.runtime import cli
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.data_directory import DataDir, Recording

_NAMING_HINT = "Give each file the path of its audio, or name it for its utterance or recording."


@dataclass(frozen=True, kw_only=True)
class ConvertAlignmentOptions(CommandOptions):
    data: Path = argument("data directory whose utterances are labelled")
    source: Path = argument("directory of .PHN or .TextGrid files, or a CTM such as ali-to-phones --ctm-output writes")
    ctm: Path = argument("output file; other steps read <data>/phones.ctm by default")
    phones: Path | None = option(None, "Kaldi's phones.txt, for a CTM with integer ids")
    phn_rate: int | None = option(None, "sample rate in Hz of .PHN files (default: the audio's)", minimum=1)
    overwrite: bool = overwrite_option()


def _read_source(
    options: ConvertAlignmentOptions, data: DataDir, recordings: Sequence[Recording], label_files: LabelFiles
) -> Alignment:
    """Read the labelled utterances of `data`, and warn about unmatched `label_files`."""
    source, utt2spk = options.source, data.utt2spk
    if source.is_dir():
        alignment = read_label_files(label_files.by_id, recordings, utt2spk, options.phn_rate)
    else:
        alignment = map_ctm_ids(read_ctm(source), recordings, utt2spk)
    alignment = {utterance: phones for utterance, phones in alignment.items() if phones and utterance in utt2spk}
    unmatched = [str(path.relative_to(source.absolute())) for path in label_files.unmatched]
    mismatch = f"no unique utterance or recording of {data.path} matches {format_names(unmatched)}. {_NAMING_HINT}"
    if not alignment:
        cause = mismatch if unmatched else "its file names or first fields must be utterance ids"
        raise InputError(f"{source} labels no utterance of {data.path}: {cause}")
    if unmatched:
        log.warning("%s", mismatch)
    for name in unmatched:
        log.info("%s matches nothing", name)
    return alignment


def _map_phone_names(options: ConvertAlignmentOptions, alignment: Alignment) -> Mapping[str, str]:
    """Map each phone symbol or integer id in `alignment` to a normalised phone name."""
    symbols = {phone.name for phones in alignment.values() for phone in phones}
    if not options.phones and all(symbol.isdecimal() for symbol in symbols):
        raise InputError(
            f"{options.source}: expected phone names, got integer ids. "
            "Pass the phones.txt of the aligning model with `phones`."
        )
    name_by_id = read_phone_symbols(options.phones) if options.phones else {symbol: symbol for symbol in symbols}
    if missing_ids := sorted(symbols - name_by_id.keys()):
        raise InputError(
            f"{options.phones} is missing the ids {format_names(missing_ids)} of {options.source}. "
            "Pass the phones.txt of the aligning model."
        )
    return {symbol: normalize_phone(name_by_id[symbol]) for symbol in symbols}


def _write_alignment(
    options: ConvertAlignmentOptions,
    data: DataDir,
    recordings: Sequence[Recording],
    label_files: LabelFiles,
    output: Output,
) -> str:
    ctm_path = output.stage(options.ctm.name)
    alignment = _read_source(options, data, recordings, label_files)
    names = _map_phone_names(options, alignment)
    renamed = {key: [phone._replace(name=names[phone.name]) for phone in phones] for key, phones in alignment.items()}
    write_ctm(ctm_path, renamed)
    unlabeled = [utterance for utterance in data.utt2spk if utterance not in alignment]
    for utterance in unlabeled:
        log.info("%s has no labels", utterance)
    summary = f"{len(alignment)} utterances, {len(set(names.values()))} distinct phones; {len(unlabeled)} unlabelled"
    if label_files.unmatched:
        summary += f"; {len(label_files.unmatched)} label files match nothing"
    return summary


def convert_alignment(options: ConvertAlignmentOptions) -> str:
    data = DataDir.open(options.data)
    recordings = data.read_recordings() if data.find_files("wav.scp") else []
    if options.source.is_dir():
        label_files = match_label_files(options.source, recordings, data.utt2spk)
        # Unmatched files are inputs too, because the summary counts them.
        sources = [*label_files.by_id.values(), *label_files.unmatched]
    else:
        label_files, sources = LabelFiles({}, []), [options.source]
    inputs = [*data.list_tables(), *sources, *filter(None, [options.phones])]
    output = Output(options.ctm.parent, "convert_alignment", options, inputs, name=options.ctm.name)
    return output.make(partial(_write_alignment, options, data, recordings, label_files, output))


if __name__ == "__main__":
    cli.run_command(convert_alignment, ConvertAlignmentOptions, __doc__)
