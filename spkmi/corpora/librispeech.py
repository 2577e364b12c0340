"""A verification protocol on LibriSpeech. A chapter is one session, so no trial is within a chapter."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from spkmi.dsp.bandwidth import BAND_SAMPLE_RATES, TELEPHONE
from spkmi.errors import InputError
from spkmi.io.audio import read_duration
from spkmi.io.directory_tree import walk_files
from spkmi.io.text_tables import read_rows
from spkmi.io.wav_scp import DecodeCommand
from spkmi.protocols.verification import GENDERS, Trial, VerificationProtocol, check_disjoint_speakers, describe_gender
from spkmi.settings import Settings, option
from spkmi.storage.data_directory import Utterance

ROOT_NAME = "LibriSpeech"
SPEAKER_TABLE = "SPEAKERS.TXT"
_CREDIT = "LibriSpeech is by V. Panayotov, G. Chen, D. Povey and S. Khudanpur, under CC BY 4.0."


@dataclass(frozen=True)
class LibriSpeechOptions(Settings):
    background: tuple[str, ...] = option(("train-clean-5", "test-other"), "subsets for the rankings and the UBM")
    eval: tuple[str, ...] = option(("dev-clean",), "subsets for the trials")
    gender: str = option("both", "gender of the speakers to use", choices=tuple(GENDERS))
    band: str = option(TELEPHONE, "whether to resample to 8 kHz or to stay at 16 kHz", choices=tuple(BAND_SAMPLE_RATES))
    enroll_seconds: float = option(45.0, "minimum duration of an enrolment or background recording", minimum=1)
    test_seconds: float = option(10.0, "minimum duration of a test recording", minimum=1)


class Chapter(NamedTuple):
    speaker: str
    name: str
    files: list[Path]

    @property
    def session(self) -> str:
        return f"{self.speaker}-{self.name}"


def read_chapters(root: Path, subsets: Sequence[str]) -> list[Chapter]:
    """List the chapters of `subsets` below the corpus directory `root`, in sorted order."""
    files: dict[tuple[str, str, str], Path] = {}
    for subset in subsets:
        paths = walk_files(root / subset) if (root / subset).is_dir() else ()
        audio_paths = [path for path in paths if path.suffix == ".flac"]
        if not audio_paths:
            raise InputError(
                f"{root}: expected .flac files of {subset}, got none. "
                "Unpack it there, or select other subsets with `background` and `eval`."
            )
        # Mini LibriSpeech repeats files of the large subsets.
        files |= {(path.parent.parent.name, path.parent.name, path.name): path for path in audio_paths}
    chapters = groupby(sorted(files), lambda key: key[:2])
    return [Chapter(speaker, name, [files[key] for key in keys]) for (speaker, name), keys in chapters]


def _read_genders(path: Path, chapters: Sequence[Chapter]) -> dict[str, str]:
    """Read each speaker's gender from the table `path`, which must list the speakers of `chapters`."""
    genders = {}
    for row in read_rows(path, comment=";"):
        speaker, _, rest = "".join(row.fields).partition("|")
        genders[speaker] = rest.partition("|")[0].lower()
        if genders[speaker] not in ("m", "f"):
            raise row.make_error("must begin with: speaker | M or F. Restore the file from the corpus.")
    if missing := [chapter.files[0] for chapter in chapters if chapter.speaker not in genders]:
        raise InputError(f"{path}: the speaker of {missing[0]} is missing. Restore the file from the corpus.")
    return genders


def _group_files(files: list[Path], durations: list[float], min_seconds: float) -> list[tuple[Path, ...]]:
    """Split `files` into consecutive groups of at least `min_seconds`. The remainder is added to the last group."""
    groups: list[tuple[Path, ...]] = []
    start, total_seconds = 0, 0.0
    for end, seconds in enumerate(durations, 1):
        total_seconds += seconds
        if total_seconds >= min_seconds:
            groups.append(tuple(files[start:end]))
            start, total_seconds = end, 0.0
    return [*groups[:-1], (*groups[-1], *files[start:])] if groups else [tuple(files)]


def build_protocol(
    root: Path, background: list[Chapter], evaluation: list[Chapter], options: LibriSpeechOptions
) -> VerificationProtocol:
    """Build the protocol from the chapters `background` and `evaluation` of the corpus at `root`."""
    genders = _read_genders(root / SPEAKER_TABLE, [*background, *evaluation])
    background, evaluation = (
        [chapter for chapter in chapters if genders[chapter.speaker] in GENDERS[options.gender]]
        for chapters in (background, evaluation)
    )
    check_disjoint_speakers(
        [chapter.speaker for chapter in background],
        [chapter.speaker for chapter in evaluation],
        "Use different subsets for `background` and `eval`.",
    )
    durations = {chapter.name: list(map(read_duration, chapter.files)) for chapter in (*background, *evaluation)}
    sample_rate = BAND_SAMPLE_RATES[options.band]

    def make_utterances(chapter: Chapter, min_seconds: float, speaker: str) -> list[Utterance]:
        gender = genders[chapter.speaker]
        return [
            Utterance(
                files[0].stem, speaker, gender, DecodeCommand(files, rate=sample_rate).format_entry(), chapter.session
            )
            for files in _group_files(chapter.files, durations[chapter.name], min_seconds)
        ]

    # An enrolment utterance's speaker is its model, which is named after the session.
    models = [make_utterances(chapter, options.enroll_seconds, chapter.session)[0] for chapter in evaluation]
    model2spk = {chapter.session: chapter.speaker for chapter in evaluation}
    tests = [test for chapter in evaluation for test in make_utterances(chapter, options.test_seconds, chapter.speaker)]
    trials = [
        Trial(model.speaker, test.name, model2spk[model.speaker] == test.speaker)
        for model in models
        for test in tests
        if model.gender == test.gender and model.session != test.session
    ]
    background_utterances = [
        utterance
        for chapter in background
        for utterance in make_utterances(chapter, options.enroll_seconds, chapter.speaker)
    ]
    name = f"LibriSpeech {', '.join(options.eval)}, {describe_gender(options.gender)}"
    description = (
        f"The background is {', '.join(options.background)}. Audio is at {sample_rate // 1000} kHz. "
        f"Each chapter enrols one model on its first {options.enroll_seconds:g} s or more, and gives tests of "
        f"{options.test_seconds:g} s or more. Trials are of one gender and never within a chapter."
    )
    return VerificationProtocol(name, background_utterances, models, tests, model2spk, trials, [description, _CREDIT])
