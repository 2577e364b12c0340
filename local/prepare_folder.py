#!/usr/bin/env python3
"""Build a data directory from a tree of speaker/[session/]audio files, or from any tree and a --metadata table.

Audio is detected by its content. A speaker's copies and conversions of one recording count once.
If any speaker has several subdirectories, each subdirectory is a session, and is listed in utt2session.
Transcripts beside the audio, in NAME.txt, NAME.lab or LibriSpeech's *.trans.txt, are written to text.
In a speaker's id, spaces, dashes and most punctuation become underscores, so that the ids sort as Kaldi requires.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.corpora.audio_directory import (
    DirectoryListing,
    find_duplicates,
    list_audio_directory,
    list_flat_directory,
    read_transcripts,
)
from spkmi.io.directory_tree import assign_utterance_ids
from spkmi.io.text_tables import write_rows
from spkmi.io.wav_scp import DecodeCommand
from spkmi.protocols.metadata_table import METADATA_HELP, LabeledFile, label_files, write_label_tables
from spkmi.runtime import cli
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, channel_option, overwrite_option, skip_bad_option
from spkmi.runtime.output import Output
from spkmi.settings import option


@dataclass(frozen=True, kw_only=True)
class PrepareFolderOptions(CommandOptions):
    audio_directory: Path = argument("directory with one subdirectory per speaker, or with any layout for --metadata")
    data: Path = argument("output data directory")
    metadata: Path | None = option(None, METADATA_HELP)
    skip_bad: bool = skip_bad_option("skip the lines of --metadata that match no file")
    channel: int | None = channel_option()
    overwrite: bool = overwrite_option()


def _find_and_log_duplicates(speakers: Mapping[Path, str], channel: int | None) -> dict[Path, Path]:
    duplicates = find_duplicates(speakers, channel)
    for duplicate, original in duplicates.items():
        log.info("skipped %s, a duplicate of %s", duplicate, original)
    return duplicates


def _label_recordings(options: PrepareFolderOptions, listing: DirectoryListing) -> tuple[dict[str, LabeledFile], int]:
    """Return the distinct recordings of `listing` by utterance id, and the number of duplicates."""
    root = options.audio_directory
    if options.metadata:
        files = label_files(options.metadata, root, listing.speakers, skip_missing=options.skip_bad)
        duplicates = _find_and_log_duplicates({file.path: file.speaker for file in files.values()}, options.channel)
        return {name: file for name, file in files.items() if file.path not in duplicates}, len(duplicates)
    duplicates = _find_and_log_duplicates(listing.speakers, options.channel)
    speakers = {path: speaker for path, speaker in listing.speakers.items() if path not in duplicates}
    utterances = sorted(assign_utterance_ids(root, speakers).items())
    return {name: LabeledFile(path, speakers[path], session) for name, (path, session) in utterances}, len(duplicates)


def _write_tables(options: PrepareFolderOptions, listing: DirectoryListing, output: Output) -> str:
    files, duplicate_count = _label_recordings(options, listing)
    text_by_stem = read_transcripts(listing.transcript_paths)
    texts = {name: file.text or text_by_stem.get(file.path.with_suffix(""), "") for name, file in files.items()}
    write_label_tables(output, {name: file._replace(text=texts[name]) for name, file in files.items()})
    sources = ((name, DecodeCommand((file.path,), options.channel).format_entry()) for name, file in files.items())
    write_rows(output.stage("wav.scp"), sources)

    summary = f"{len({file.speaker for file in files.values()})} speakers, {len(files)} utterances"
    if sessions := {file.session for file in files.values() if file.session}:
        summary += f" in {len(sessions)} sessions"
    if duplicate_count:
        summary += f"; {duplicate_count} duplicate files skipped"
    if unlisted_count := len(listing.speakers) - len(files) - duplicate_count:
        summary += f"; {unlisted_count} recordings are not in {options.metadata}"
    return f"{summary}; {listing.other_file_count} other files ignored"


def prepare_folder(options: PrepareFolderOptions) -> str:
    listing = (list_flat_directory if options.metadata else list_audio_directory)(options.audio_directory)
    if listing.directories_without_audio:
        log.warning("skipped these directories without audio: %s", ", ".join(listing.directories_without_audio))
    inputs, media = filter(None, [options.metadata]), [*listing.speakers, *listing.transcript_paths]
    output = Output(options.data, "prepare_folder", options, inputs, media)
    return output.make(partial(_write_tables, options, listing, output))


if __name__ == "__main__":
    cli.run_command(prepare_folder, PrepareFolderOptions, __doc__)
