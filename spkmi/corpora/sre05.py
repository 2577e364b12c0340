"""The 1conv4w-1conv4w protocol of NIST SRE 2005, with SRE 2004 as its background."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from spkmi.corpora import sre04
from spkmi.corpora.nist import (
    CHANNEL_INDICES,
    SPEAKER_LIST_PATTERN,
    UNKNOWN,
    Package,
    Side,
    SpeakerList,
    map_unambiguous,
    normalize_segment_name,
    read_key_rows,
)
from spkmi.errors import InputError, format_names
from spkmi.io.text_tables import read_rows
from spkmi.io.wav_scp import DecodeCommand
from spkmi.protocols.verification import GENDERS, Trial, VerificationProtocol, check_disjoint_speakers, describe_gender
from spkmi.settings import Settings, option
from spkmi.storage.data_directory import Utterance

CONDITION = "1conv4w"
_PAPER_COUNTS = {"background sides": 2453, "models": 274, "target trials": 1231, "impostor trials": 12393}
# In the errata, this model id stands for all models.
_WILDCARD_MODEL = "M0000"


@dataclass(frozen=True)
class SreOptions(Settings):
    gender: str = option("male", "gender of the speakers to use", choices=tuple(GENDERS))
    drop_shared_speakers: bool = option(False, "drop evaluation speakers from the background, instead of failing")
    corpus_name: str = option(
        "SRE05 1conv4w-1conv4w", "name in the report; counts are compared with the paper's only under the default"
    )


@dataclass(frozen=True)
class SreFiles:
    """The three packages of audio, and the tables that define the protocol."""

    background: Package
    train: Package
    test: Package
    sre04_key: Path
    key: Path
    index: Path
    model_errata: Path | None
    segment_errata: Path | None
    speaker_list: Path | None

    @classmethod
    def from_directories(cls, sre04_root: Path, train_root: Path, test_root: Path, keys_root: Path) -> SreFiles:
        """Scan the four directories. Each table is searched below `keys_root` first."""
        background, train, test, keys = map(Package.from_directory, (sre04_root, train_root, test_root, keys_root))

        def find_table(pattern: str) -> Path | None:
            matches = (package.find_latest_document(pattern) for package in (keys, test, train, background))
            return next(filter(None, matches), None)

        def require_table(pattern: str, name: str, hint: str = "Download it from https://www.openslr.org/10.") -> Path:
            if path := find_table(pattern):
                return path
            raise InputError(f"{keys_root}: {name} is missing. {hint}")

        index_stem = f"{CONDITION}-{CONDITION}"
        return cls(
            background,
            train,
            test,
            require_table(sre04.KEY_PATTERN, "sre04_key-v2.txt"),
            require_table(r"sre05[-_]key.*\.txt", "sre05-key-v7b.txt"),
            require_table(rf"{index_stem}(-v\d+)?\.ndx", f"{index_stem}.ndx", "Copy NIST's trial list there."),
            find_table(r"model-errors?.*\.txt"),
            find_table(r"testseg-errors?.*\.txt"),
            find_table(SPEAKER_LIST_PATTERN),
        )

    def list_tables(self) -> list[Path]:
        lists = self.background.find_training_lists(sre04.CONDITIONS) + self.train.find_training_lists([CONDITION])
        tables = [self.sre04_key, self.key, self.index, self.model_errata, self.segment_errata, self.speaker_list]
        return [*filter(None, tables), *(path for path, _ in lists)]

    def list_audio(self) -> list[Path]:
        return [path for package in (self.background, self.train, self.test) for path in package.audio.values()]


class _IndexRow(NamedTuple):
    model: str
    gender: str
    side: Side


class _Key(NamedTuple):
    pins: dict[str | Side, str]  # the speaker of each model and test side that has exactly one
    conversations: dict[str, str]  # of the segments for which it is known

    def is_target(self, trial: _IndexRow) -> bool:
        return trial.model in self.pins and self.pins[trial.model] == self.pins.get(trial.side)


def _read_key(path: Path) -> _Key:
    pins: list[tuple[str | Side, str]] = []
    conversations = {}
    for model, name, _language, conversation, channel, pin, *_ in read_key_rows(path, 6, "sre05-key-v7b.txt"):
        segment = normalize_segment_name(name)
        if pin != UNKNOWN:
            pins += [(model.upper(), pin), (Side(segment, channel), pin)]
        if conversation != UNKNOWN:
            conversations[segment] = conversation
    return _Key(map_unambiguous(pins), conversations)


def _read_models(train: Package) -> dict[str, Side]:
    """Read the enrolment side of each model from the training lists of `train`."""
    training_lists = train.find_training_lists([CONDITION])
    if not training_lists:
        raise InputError(
            f"`sre05_train` must be LDC2011S01, with male/{CONDITION}.trn or female/{CONDITION}.trn, got {train.root}"
        )
    models: dict[str, Side] = {}
    for row in (row for path, _ in training_lists for row in read_rows(path, comment="#")):
        model, source = row.require_fields("model segment.sph:channel")
        segment, _, channel = source.partition(":")
        side = Side.from_row(row, segment, channel)
        if models.setdefault(model.upper(), side) != side:
            raise row.make_error("gives the model a second side. Use one line for each model.")
    return models


def _read_index(path: Path) -> Iterator[_IndexRow]:
    """Yield the trials of NIST's .ndx file `path`."""
    previous_trials = set()
    for row in read_rows(path, comment="#"):
        model, gender, segment, channel = row.require_fields("model m|f segment channel")
        if gender.lower() not in ("m", "f"):
            raise row.make_error(f"must have the gender m or f, got {gender!r}")
        trial = _IndexRow(model.upper(), gender.lower(), Side.from_row(row, segment, channel))
        if (trial.model, trial.side) in previous_trials:
            raise row.make_error("repeats a trial, which would count twice. Use one line for each trial.")
        previous_trials.add((trial.model, trial.side))
        yield trial


def _read_errata(files: SreFiles) -> set[tuple[str, str | None]]:
    """Read the withdrawn pairs of model and segment from `files`. A segment of None stands for all segments."""
    withdrawn: set[tuple[str, str | None]] = set()
    if files.model_errata:
        withdrawn |= {(row.fields[0].upper(), None) for row in read_rows(files.model_errata, comment="#")}
    for row in read_rows(files.segment_errata, comment="#") if files.segment_errata else ():
        segment, *models = " ".join(row.fields).replace(",", " ").split() or [""]
        if not models:
            raise row.make_error("must list models after the segment, or m0000 for all, got no models")
        withdrawn |= {(model.upper(), normalize_segment_name(segment)) for model in models}
    return withdrawn


def _is_withdrawn(trial: _IndexRow, errata: set[tuple[str, str | None]]) -> bool:
    segment = trial.side.segment
    return not errata.isdisjoint([(trial.model, None), (trial.model, segment), (_WILDCARD_MODEL, segment)])


def _make_utterance(package: Package, speaker: str, gender: str, side: Side, key: _Key) -> Utterance:
    source = DecodeCommand((package.audio[side.segment],), CHANNEL_INDICES[side.channel]).format_entry()
    session = f"{key.conversations.get(side.segment, side.segment)}-{side.channel}"
    return Utterance(f"{speaker}-{side.segment}-{side.channel}", speaker, gender, source, session)


def parse_side(utterance: str) -> Side:
    """Recover the side from the id `utterance` that prepare_sre gave it."""
    parts = utterance.rsplit("-", 2)
    if len(parts) != 3 or parts[2] not in CHANNEL_INDICES:
        raise InputError(f"expected an id speaker-segment-channel, got {utterance}. Use the trials of prepare_sre.")
    return Side(*parts[1:])


def _compare_with_paper(background: list[Utterance], train: Package, index: list[_IndexRow], key: _Key) -> list[str]:
    """Return a warning if the counts of `background`, `train` and `index` differ from the published ones.

    The paper used only male speakers, counted models without trials, and applied no errata.
    """
    male_lists = [path for path, gender in train.find_training_lists([CONDITION]) if gender == "m"]
    models = {row.fields[0].upper() for path in male_lists for row in read_rows(path, comment="#")}
    trials = [trial for trial in index if trial.gender == "m"]
    target_count = sum(map(key.is_target, trials))
    side_count = sum(utterance.gender == "m" for utterance in background)
    counts = (side_count, len(models), target_count, len(trials) - target_count)
    differences = ", ".join(
        f"{count} {name} (the paper: {published})"
        for count, (name, published) in zip(counts, _PAPER_COUNTS.items(), strict=True)
        if count != published
    )
    if not (trials and differences):
        return []
    return [f"The male counts, before errata, differ from the paper's: {differences}."]


def _select_background(
    files: SreFiles, options: SreOptions, evaluation: list[tuple[Side, str]]
) -> tuple[list[Utterance], list[str], list[str]]:
    """Return the background utterances, with notes and warnings for the report.

    `evaluation` lists each enrolment and test side with its PIN. Those speakers must not be in the background.
    """
    speaker_list = SpeakerList.from_file(files.speaker_list) if files.speaker_list else None
    background = sre04.read_background(files.background, files.sre04_key, speaker_list, GENDERS[options.gender])
    utterances, notes, warnings = background.utterances, [], []
    if background.unlabeled_segments:
        warnings.append(
            f"The training sides {format_names(background.unlabeled_segments)} of SRE04 were dropped, "
            "because no list gives their speaker."
        )

    evaluation_speakers = {pin for _, pin in evaluation}
    if speaker_list:
        # speaker_list also identifies a speaker who has no PIN, or a different one, in SRE04's key.
        list_ids = {speaker_list.sre05.get(side) for side, _ in evaluation}
        evaluation_speakers |= {
            speaker for list_id, speaker in background.speaker_by_list_id.items() if list_id in list_ids
        }
    if options.drop_shared_speakers:
        utterances = [utterance for utterance in utterances if utterance.speaker not in evaluation_speakers]
        dropped_count = len(background.utterances) - len(utterances)
        notes.append(f"{dropped_count} background sides of evaluation speakers were dropped.")
    background_speakers = [utterance.speaker for utterance in utterances]
    check_disjoint_speakers(background_speakers, evaluation_speakers, "Pass `drop_shared_speakers` true.")
    return utterances, notes, warnings


def build_protocol(files: SreFiles, options: SreOptions) -> VerificationProtocol:
    """Build the protocol from the trials in `files` that are in the key and not in the errata."""
    key, model_sides, errata = _read_key(files.key), _read_models(files.train), _read_errata(files)
    pins = key.pins
    index = [trial for trial in _read_index(files.index) if trial.gender in GENDERS[options.gender]]
    valid_trials = [trial for trial in index if not _is_withdrawn(trial, errata)]
    trials = [trial for trial in valid_trials if trial.model in pins and trial.side in pins]
    withdrawn_count, unkeyed_count = len(index) - len(valid_trials), len(valid_trials) - len(trials)
    if missing := [trial.model for trial in trials if trial.model not in model_sides]:
        raise InputError(f"{files.index}: the model {missing[0]} is in no {CONDITION}.trn. Check `sre05_train`.")
    files.train.require_audio(model_sides[trial.model].segment for trial in trials)
    files.test.require_audio(trial.side.segment for trial in trials)
    enroll = {
        model: _make_utterance(files.train, model, gender, model_sides[model], key) for model, gender, _ in trials
    }
    test = {side: _make_utterance(files.test, pins[side], gender, side, key) for _, gender, side in trials}

    evaluation = [(model_sides[model], pins[model]) for model in enroll] + [(side, pins[side]) for side in test]
    background, notes, warnings = _select_background(files, options, evaluation)
    if options.corpus_name == SreOptions.corpus_name:
        warnings += _compare_with_paper(background, files.train, index, key)
    trials_note = (
        f"Trials come from {files.index.name} and {files.key.name}. "
        f"Dropped: {unkeyed_count} without a speaker in the key, and {withdrawn_count} in the errata."
    )
    return VerificationProtocol(
        f"{options.corpus_name}, {describe_gender(options.gender)}",
        background,
        list(enroll.values()),
        list(test.values()),
        {model: pins[model] for model in enroll},
        [Trial(trial.model, test[trial.side].name, key.is_target(trial)) for trial in trials],
        [trials_note, *notes],
        warnings,
        f"; dropped {unkeyed_count} unkeyed and {withdrawn_count} in the errata",
    )
