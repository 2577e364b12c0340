#!/usr/bin/env python3
"""Copy selected speakers or utterances of a data directory and, optionally, the rest to a second directory.

With utt2session, --per-speaker and --rest never split a session. The unselected utterances of a sampled session are
copied to neither directory.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.errors import InputError, format_names
from spkmi.io.text_tables import read_rows
from spkmi.protocols.trial_sampling import permute_items, sample_enrollment
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.seeds import create_rng
from spkmi.settings import option
from spkmi.storage.data_directory import (
    UTT2SESSION,
    DataDir,
    group_by_session,
    group_by_speaker,
    list_subset_inputs,
    write_subset,
)


@dataclass(frozen=True, kw_only=True)
class SubsetDataOptions(CommandOptions):
    data: Path = argument("input data directory")
    out_data: Path = argument("output data directory")
    speakers: str = option("", "select the speakers in the first column of this file")
    utterances: str = option("", "select the utterances in the first column of this file")
    num_speakers: int = option(0, "number of randomly sampled speakers; 0 selects all", minimum=0)
    per_speaker: int = option(0, "maximum number of randomly sampled utterances per speaker; 0 selects all", minimum=0)
    seed: int = option(0, "seed for sampling speakers and utterances", minimum=0)
    rest: Path | None = option(None, "output data directory for the utterances that are not selected")
    overwrite: bool = overwrite_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rest and self.rest.resolve() == self.out_data.resolve():
            raise InputError(f"`rest` must differ from the output directory, got {self.out_data} for both")


def _read_id_list(path: str, valid_ids: Collection[str], data: DataDir) -> set[str]:
    """Return the first column of the file `path`, which must be among `valid_ids`. An empty `path` selects all."""
    ids = {row.fields[0] for row in read_rows(Path(path))} if path else set(valid_ids)
    if unknown_ids := sorted(ids.difference(valid_ids)):
        raise InputError(
            f"{path} lists {format_names(unknown_ids)}, which {data.path} does not contain. Correct the list."
        )
    return ids


def _select_utterances(options: SubsetDataOptions, data: DataDir, utt2session: Mapping[str, str]) -> set[str]:
    """Return the subset of `data` that `options` select. With `utt2session`, leave a session for the rest."""
    speakers = _read_id_list(options.speakers, set(data.utt2spk.values()), data)
    utterances = _read_id_list(options.utterances, data.read_all_utt2spk(), data)
    spk2utt = group_by_speaker(
        {key: speaker for key, speaker in data.utt2spk.items() if key in utterances and speaker in speakers}
    )
    if options.num_speakers > len(spk2utt):
        raise InputError(
            f"`num_speakers` must be at most the {len(spk2utt)} speakers available in {data.path}, "
            f"got {options.num_speakers}"
        )
    selected: set[str] = set()
    for speaker in permute_items(list(spk2utt), create_rng("", options.seed))[: options.num_speakers or None]:
        rng = create_rng(speaker, options.seed)
        if utt2session:
            sessions = group_by_session(spk2utt[speaker], utt2session)
            selected.update(
                sample_enrollment(sessions, max(1, len(sessions) - 1), options.per_speaker, lambda _: 1, rng)[0]
            )
        else:
            selected.update(permute_items(spk2utt[speaker], rng)[: options.per_speaker or None])
    return selected


def _select_rest(data: DataDir, selected: set[str], utt2session: Mapping[str, str]) -> set[str]:
    """Return the utterances of `data` that neither are in `selected` nor share a session with one that is."""
    sessions = {
        utterance: (speaker, utt2session.get(utterance, utterance)) for utterance, speaker in data.utt2spk.items()
    }
    selected_sessions = {sessions[utterance] for utterance in selected}
    rest = {utterance for utterance, session in sessions.items() if session not in selected_sessions}
    if utt2session and not rest:
        raise InputError(
            f"no speaker of {data.path} has a second session for `rest`. "
            f"Record more sessions, or remove its {UTT2SESSION} to test within sessions."
        )
    return rest


def _write_part(options: SubsetDataOptions, data: DataDir, utterances: set[str], output: Output) -> str:
    """Write `utterances` of `data` to `output`, which is the subset or the rest."""
    no_speech = None
    # If the utterance list alone defines the subset, it also assigns the utterances without speech.
    if options.utterances and not (options.speakers or options.num_speakers or options.per_speaker):
        listed = _read_id_list(options.utterances, data.read_all_utt2spk(), data)
        no_speech = data.read_no_speech().keys() - listed if output.directory == options.rest else listed
    write_subset(data, output, utterances, inherited_no_speech=no_speech)
    return f"{len({data.utt2spk[utterance] for utterance in utterances})} speakers, {len(utterances)} utterances"


def subset_data(options: SubsetDataOptions) -> str:
    data = DataDir.open(options.data)
    utt2session = data.read_sessions() if options.rest and options.per_speaker else {}
    parts = {options.out_data: _select_utterances(options, data, utt2session)}
    if options.rest:
        parts[options.rest] = _select_rest(data, parts[options.out_data], utt2session)
    for directory, utterances in parts.items():
        if not utterances:
            raise InputError(f"no utterance of {data.path} is left for {directory}. Select another subset.")

    inputs = [*list_subset_inputs(data), *(Path(path) for path in (options.speakers, options.utterances) if path)]
    summaries = []
    for directory, utterances in parts.items():
        output = Output(directory, "subset_data", options, inputs)
        summaries.append(output.make(partial(_write_part, options, data, utterances, output)))
    return "; the rest: ".join(summaries)


if __name__ == "__main__":
    cli.run_command(subset_data, SubsetDataOptions, __doc__)
