"""Kaldi data directories: the speaker and the audio of each utterance.

The functions that write take an `Output` and a `prefix`, which is empty or a subdirectory name that ends in a slash.
"""

import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import NamedTuple

from spkmi.errors import InputError, format_names
from spkmi.io.text_tables import Row, index_rows, read_keyed_table, read_rows, write_rows
from spkmi.runtime.output import Output
from spkmi.storage.archives import SCRIPTS, list_script_inputs, read_script
lazy from spkmi.io.alignments import CTM, read_ctm, write_ctm

MODEL2SPK = "model2spk"
# Utterances in which the VAD found no speech. The other tables omit them, but trials may name them.
NO_SPEECH = "no_speech"
FRAME_SHIFT = "frame_shift"
UTT2SESSION = "utt2session"
# A line of "utterance group=value ..." for each utterance, from the columns of a metadata table.
UTT2GROUPS = "utt2groups"
# The time in seconds of each utterance's first frame, from the time column of imported tables.
UTT2START = "utt2start"
# A line of "name [group]" for each feature column.
FEATURE_NAMES = "feature_names"
_UTTERANCE_TABLES = ("segments", "text", "utt2lang", "utt2uniq", UTT2SESSION, UTT2GROUPS, UTT2START)
_RECORDING_TABLES = ("wav.scp", "reco2file_and_channel")
_SPEAKER_TABLES = ("spk2gender",)
_FEATURE_TABLES = (*SCRIPTS, "utt2num_frames", "utt2dur")
_GENDERS = ("m", "f", "male", "female")


class Segment(NamedTuple):
    """The part of a recording that is one utterance. Times are in seconds."""

    utterance: str
    start: float = 0.0
    end: float | None = None  # None for the end of the recording
    channel: int | None = None


class Recording(NamedTuple):
    """One line of wav.scp, with its utterances."""

    name: str
    source: str  # a path, or a command that ends in |
    segments: list[Segment]

    @property
    def is_unsegmented(self) -> bool:
        return all(segment.start == 0 and segment.end is None for segment in self.segments)


class Utterance(NamedTuple):
    """An unsegmented recording with its labels, as corpus preparation produces it."""

    name: str
    speaker: str
    gender: str | None
    source: str
    session: str | None = None


def group_by_speaker(utt2spk: Mapping[str, str]) -> dict[str, list[str]]:
    """Invert `utt2spk`. The speakers and their utterances are sorted."""
    spk2utt: dict[str, list[str]] = {}
    for utterance, speaker in sorted(utt2spk.items()):
        spk2utt.setdefault(speaker, []).append(utterance)
    return dict(sorted(spk2utt.items()))


def group_by_session(utterances: Iterable[str], utt2session: Mapping[str, str]) -> list[list[str]]:
    """Group one speaker's `utterances` by session. An utterance that `utt2session` omits is a separate session."""
    return list(
        group_by_speaker({utterance: utt2session.get(utterance, utterance) for utterance in utterances}).values()
    )


def write_speaker_tables(output: Output, utt2spk: Mapping[str, str], prefix: str = "") -> None:
    """Write `utt2spk` and its inverse, spk2utt, under `prefix` in `output`."""
    write_rows(output.stage(f"{prefix}utt2spk"), sorted(utt2spk.items()))
    spk2utt = group_by_speaker(utt2spk)
    write_rows(output.stage(f"{prefix}spk2utt"), ([speaker, *utterances] for speaker, utterances in spk2utt.items()))


def write_data_dir(output: Output, utterances: Iterable[Utterance], prefix: str = "") -> None:
    """Write a data directory of `utterances` under `prefix` in `output`, with sessions and genders if all have them."""
    utterances = sorted(utterances, key=lambda utterance: utterance.name)
    write_speaker_tables(output, {utterance.name: utterance.speaker for utterance in utterances}, prefix)
    write_rows(output.stage(f"{prefix}wav.scp"), ((utterance.name, utterance.source) for utterance in utterances))
    if all(utterance.session for utterance in utterances):
        sessions = ((utterance.name, utterance.session) for utterance in utterances)
        write_rows(output.stage(prefix + UTT2SESSION), sessions)
    if all(utterance.gender for utterance in utterances):
        spk2gender = {utterance.speaker: utterance.gender for utterance in utterances}
        write_rows(output.stage(f"{prefix}spk2gender"), sorted(spk2gender.items()))


def _read_segment_rows(path: Path) -> list[Row]:
    """Read the segments file `path`. Raise InputError if it is a diarizer's output instead."""
    rows = list(read_rows(path))
    for row in rows:
        if row.fields[0] in ("SPEAKER", "SPKR-INFO") and len(row.fields) > 5:
            raise row.make_error(
                "is RTTM, expected: utterance recording start end. Convert each turn to such a line, in which end is "
                "the onset plus the duration, and to a line of utt2spk."
            )
    return rows


def _parse_segment(row: Row) -> tuple[str, Segment]:
    """Return the recording id and the segment in `row` of a segments file."""
    try:
        utterance, recording, start, end, *channel = row.fields
        segment = Segment(utterance, float(start), None if float(end) == -1 else float(end), *map(int, channel))
    except ValueError, TypeError:
        raise row.make_error("is not a segment. Expected: utterance recording start end") from None
    is_end_valid = segment.end is None or segment.start < segment.end < inf
    if not (0 <= segment.start < inf and is_end_valid and (segment.channel or 0) >= 0):
        raise row.make_error(
            "is not a valid interval. Expected seconds with 0 <= start < end, and a channel of at least 0."
        )
    return recording, segment


@dataclass(frozen=True)
class DataDir:
    """A data directory. Only utt2spk is held in memory, and each method reads the other tables that it needs."""

    path: Path
    utt2spk: dict[str, str]

    @classmethod
    def open(cls, path: Path) -> DataDir:
        utt2spk = read_keyed_table(path / "utt2spk", "utterance speaker")
        if not utt2spk:
            raise InputError(f"{path / 'utt2spk'} is empty. List each utterance and its speaker.")
        return cls(path, utt2spk)

    def find_files(self, *names: str) -> list[Path]:
        """Return the paths of those of the files `names` that exist in this directory."""
        return [self.path / name for name in names if (self.path / name).is_file()]

    def list_tables(self) -> list[Path]:
        """List the existing files that describe the utterances, which `copy_to` copies."""
        return self.find_files(
            "utt2spk", NO_SPEECH, FRAME_SHIFT, *_UTTERANCE_TABLES, *_RECORDING_TABLES, *_SPEAKER_TABLES
        )

    def read_no_speech(self) -> dict[str, str]:
        """Return the speaker of each utterance in which the VAD found no speech."""
        table = self.read_optional_table(NO_SPEECH, "utterance speaker")
        return {utterance: speaker for utterance, speaker in table.items() if utterance not in self.utt2spk}

    def read_all_utt2spk(self) -> dict[str, str]:
        """Return `utt2spk` together with the utterances that have no speech, sorted."""
        return dict(sorted((self.utt2spk | self.read_no_speech()).items()))

    def read_optional_table(self, name: str, line_format: str, required_keys: Iterable[str] = ()) -> dict[str, str]:
        """Read the table `name`, whose fields `line_format` names. Return an empty dict if that file does not exist."""
        if not self.find_files(name):
            return {}
        table = read_keyed_table(self.path / name, line_format)
        if missing := sorted(set(required_keys) - table.keys()):
            raise InputError(
                f"{self.path / name} is missing {format_names(missing)}. "
                f"Add a line of '{line_format}' for each, or remove the file."
            )
        return table

    def read_sessions(self) -> dict[str, str]:
        """Return the session of each utterance, or an empty dict without utt2session."""
        utt2session = self.read_optional_table(UTT2SESSION, "utterance session", self.utt2spk)
        # Kaldi's subset scripts do not filter this table, so it may have extra lines.
        return {utterance: session for utterance, session in utt2session.items() if utterance in self.utt2spk}

    def read_genders(self) -> dict[str, str]:
        """Return "m" or "f" for each speaker, or an empty dict without spk2gender."""
        spk2gender = self.read_optional_table("spk2gender", "speaker gender", self.utt2spk.values())
        if invalid := sorted({gender for gender in spk2gender.values() if gender.lower() not in _GENDERS}):
            raise InputError(f"{self.path / 'spk2gender'}: a gender must be m or f, got {format_names(invalid)}")
        return {speaker: gender.lower()[0] for speaker, gender in spk2gender.items()}

    def _read_table(self, name: str) -> dict[str, str]:
        table = read_script(self.path / name) if name in SCRIPTS else read_keyed_table(self.path / name)
        if name == "spk2gender":  # Kaldi accepts only m and f
            return {key: value.lower()[0] if value.lower() in _GENDERS else value for key, value in table.items()}
        return table

    def _validate_utterances(self, name: str, utterances: Collection[str]) -> None:
        """Raise InputError unless `utterances`, the keys of the table `name`, are those of utt2spk."""
        hint = "Make the two agree, as Kaldi's fix_data_dir.sh does"
        hint += ", or remove segments if it is left over." if name == "segments" else "."
        if missing := [utterance for utterance in self.utt2spk if utterance not in utterances]:
            raise InputError(f"{self.path / name} is missing {format_names(missing)} of utt2spk. {hint}")
        if extra := [utterance for utterance in utterances if utterance not in self.utt2spk]:
            raise InputError(f"{self.path / name} lists {format_names(extra)}, which utt2spk does not. {hint}")

    def read_utterance_table(self, name: str) -> dict[str, str]:
        """Read the table `name`, which must have a value for each utterance of utt2spk and for no other."""
        table = self._read_table(name)
        self._validate_utterances(name, table)
        if empty_keys := [key for key, value in table.items() if not value]:
            raise InputError(f"{self.path / name} has only an id for {format_names(empty_keys)}. Complete those lines.")
        return table

    def read_recordings(self) -> list[Recording]:
        """Return the recordings of wav.scp, sorted. Without a segments file, each is one utterance."""
        if not self.find_files("segments"):
            sources = self.read_utterance_table("wav.scp")
            return [Recording(name, source, [Segment(name)]) for name, source in sources.items()]
        rows = _read_segment_rows(self.path / "segments")
        self._validate_utterances("segments", index_rows(rows))
        sources = read_keyed_table(self.path / "wav.scp")
        segments: dict[str, list[Segment]] = {}
        for row in rows:
            recording, segment = _parse_segment(row)
            if not sources.get(recording):
                raise row.make_error(
                    "names a recording that is not in wav.scp. Add it, or remove a left-over segments."
                )
            segments.setdefault(recording, []).append(segment)
        return [Recording(name, sources[name], sorted(segments[name])) for name in sorted(segments)]

    def _select_inherited_no_speech(self, utterances: Collection[str]) -> dict[str, str]:
        """Return the lines of no_speech for a copy of `utterances`: those of the speakers that it has completely."""
        split_speakers = {self.utt2spk[utterance] for utterance in self.utt2spk.keys() - utterances}
        if not split_speakers:
            return self.read_no_speech()
        complete_speakers = set(self.utt2spk.values()) - split_speakers
        return {
            utterance: speaker for utterance, speaker in self.read_no_speech().items() if speaker in complete_speakers
        }

    def copy_to(
        self,
        output: Output,
        utterances: Collection[str] | None = None,
        silent_utterances: Collection[str] = (),
        prefix: str = "",
        inherited_no_speech: Collection[str] | None = None,
    ) -> None:
        """Write the lines of `utterances`, by default all, of each of `list_tables` under `prefix` in `output`.

        The copy's no_speech gets `silent_utterances` of this utt2spk, and `inherited_no_speech` of this no_speech. By
        default, the latter are those of the speakers whose other utterances are all copied.
        """
        utterances = self.utt2spk if utterances is None else utterances
        utt2spk = {utterance: self.utt2spk[utterance] for utterance in utterances}
        write_speaker_tables(output, utt2spk, prefix)
        recordings: Collection[str] = utt2spk
        if self.find_files("segments"):
            rows = _read_segment_rows(self.path / "segments")
            recordings = {recording for row in rows if row.fields[0] in utt2spk for recording in row.fields[1:2]}
        self.copy_tables(output, _UTTERANCE_TABLES, utt2spk, prefix)
        self.copy_tables(output, _RECORDING_TABLES, recordings, prefix)
        self.copy_tables(output, _SPEAKER_TABLES, utt2spk.values(), prefix)
        for path in self.find_files(FRAME_SHIFT):
            shutil.copyfile(path, output.stage(prefix + FRAME_SHIFT))
        if inherited_no_speech is None:
            no_speech = self._select_inherited_no_speech({*utt2spk, *silent_utterances})
        else:
            no_speech = {key: speaker for key, speaker in self.read_no_speech().items() if key in inherited_no_speech}
        no_speech |= {utterance: self.utt2spk[utterance] for utterance in silent_utterances}
        if no_speech:
            write_rows(output.stage(prefix + NO_SPEECH), sorted(no_speech.items()))

    def copy_tables(self, output: Output, names: Iterable[str], keys: Iterable[str], prefix: str = "") -> None:
        """Write the lines of `keys` of each existing table in `names` under `prefix` in `output`."""
        selected_keys = set(keys)
        for path in self.find_files(*names):
            lines = self._read_table(path.name).items()
            write_rows(output.stage(prefix + path.name), ((key, value) for key, value in lines if key in selected_keys))


def read_model_speakers(enroll: DataDir) -> dict[str, str]:
    """Return the speaker of each model of `enroll`. Without model2spk, a model's id is its speaker's."""
    models = sorted(set(enroll.read_all_utt2spk().values()))
    model2spk = enroll.read_optional_table(MODEL2SPK, "model speaker", models)
    return {model: model2spk.get(model, model) for model in models}


def copy_feature_names(source_directory: Path, output: Output, prefix: str = "") -> None:
    """Copy the feature_names of `source_directory`, if it has one, under `prefix` in `output`."""
    if (source_directory / FEATURE_NAMES).is_file():
        shutil.copyfile(source_directory / FEATURE_NAMES, output.stage(prefix + FEATURE_NAMES))


def list_subset_inputs(data: DataDir) -> list[Path]:
    """List the files of `data` on which the result of `write_subset` depends."""
    script_paths = [path for name in SCRIPTS for path in list_script_inputs(data.path / name)]
    return [*data.list_tables(), *data.find_files(*_FEATURE_TABLES, CTM, MODEL2SPK, FEATURE_NAMES), *script_paths]


def write_subset(
    data: DataDir,
    output: Output,
    utterances: Collection[str],
    prefix: str = "",
    *,
    include_features: bool = True,
    inherited_no_speech: Collection[str] | None = None,
) -> None:
    """Copy `utterances` of `data` as `DataDir.copy_to` does, with their alignments and model2spk.

    With `include_features`, the script files are copied too. They still refer to the original archives.
    """
    data.copy_to(output, utterances, (), prefix, inherited_no_speech)
    if include_features:
        data.copy_tables(output, _FEATURE_TABLES, utterances, prefix)
        copy_feature_names(data.path, output, prefix)
    data.copy_tables(output, [MODEL2SPK], (data.utt2spk[utterance] for utterance in utterances), prefix)
    for path in data.find_files(CTM):
        selected = set(utterances)
        alignments = {utterance: phones for utterance, phones in read_ctm(path).items() if utterance in selected}
        write_ctm(output.stage(prefix + CTM), alignments)
