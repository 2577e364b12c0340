"""The loader of phone times: it reads a CTM file, maps phones to classes and checks the times against the speech.

labeled_audio.py joins these labels with samples, and labeled_features.py with stored features.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from spkmi.arrays import Ints
from spkmi.errors import InputError, format_names, raise_problems
from spkmi.io.alignments import CTM, Alignment, read_classes, read_ctm
from spkmi.phonetic.phone_classes import (
    ALPHABETS,
    BUILT_IN_TABLE_DIRECTORY,
    EXCLUDED_INDEX,
    Phone,
    PhoneClasses,
    is_ipa,
)
from spkmi.settings import option
from spkmi.storage.recordings import MAX_OVERSHOOT_SECONDS

_OVERRUN_HINT = "Use the alignment of this audio, timed from the start of the utterance."


@dataclass(frozen=True)
class PhoneClassOptions:
    """The option group of --classes."""

    # The tables are inputs of the step, so their contents are recorded in place of this value.
    classes: str = option(
        "",
        "a file with lines of: phone class, or a directory with the four tables of egs/timit/conf "
        "(default: the paper's five classes, for TIMIT, ARPAbet or IPA)",
        recorded=False,
    )

    @property
    def paths(self) -> list[Path]:
        source = Path(self.classes or BUILT_IN_TABLE_DIRECTORY)
        return [source / f"{alphabet}.classes" for alphabet in ALPHABETS] if source.is_dir() else [source]

    @cached_property
    def table(self) -> PhoneClasses:
        return read_classes(*self.paths, source=str(self.classes or "the built-in class table"))


def ctm_option() -> Path | None:
    """Declare --ctm for a command whose data directory has the default file."""
    return option(None, f"CTM file with the phone times (default: <data>/{CTM})")


@dataclass(frozen=True)
class PhoneLabels:
    """The phones that the file `ctm` gives a set of utterances. Unlabelled utterances are not in `alignment`."""

    ctm: Path
    alignment: Alignment
    in_ipa: bool  # inferred from the entire file

    @classmethod
    def from_ctm(cls, ctm: Path) -> PhoneLabels:
        """Read every utterance of the file `ctm`."""
        alignment = read_ctm(ctm)
        return cls(ctm, alignment, is_ipa({phone.name for phones in alignment.values() for phone in phones}))

    def select_utterances(self, utterances: Iterable[str]) -> PhoneLabels:
        """Return the labels of those `utterances` that have any, in that order."""
        return replace(self, alignment={name: self.alignment[name] for name in utterances if name in self.alignment})

    def find_class_indices(self, classes: PhoneClasses, names: Iterable[str]) -> tuple[dict[str, int], list[str]]:
        """Look up the phone `names` in `classes`. Return the class index of each known name, and the unknown names."""
        indices = {name: classes.find_class_index(name, in_ipa=self.in_ipa) for name in names}
        unknown_names = [name for name, index in indices.items() if index is None]
        return {name: index for name, index in indices.items() if index is not None}, unknown_names

    def require_class_indices(self, classes: PhoneClasses) -> dict[str, int]:
        """Return the class index of every phone name. Raise InputError if `classes` does not have one of them."""
        names = sorted({phone.name for phones in self.alignment.values() for phone in phones})
        class_indices, unknown_names = self.find_class_indices(classes, names)
        if unknown_names:
            hint = "Pass --classes a table that lists them; the class - excludes a phone."
            if all(name.isdecimal() for name in unknown_names):
                hint = "Convert Kaldi's ids to names with convert_alignment --phones phones.txt."
            raise InputError(
                f"{self.ctm}: every phone must be in {classes.source}, got {format_names(unknown_names, 100)}. {hint}"
            )
        return class_indices

    def compute_class_spans(
        self, utterance: str, class_indices: Mapping[str, int], sample_rate: int, sample_count: int
    ) -> Ints:
        """Return the start sample, end sample and class index of each phone of `utterance`, shape (phones, 3).

        Ends are clipped to `sample_count`, and phones that `class_indices` excludes are omitted.
        """
        spans = [
            (round(start * sample_rate), min(round(end * sample_rate), sample_count), class_indices[name])
            for start, end, name in self.alignment.get(utterance, [])
            if class_indices[name] != EXCLUDED_INDEX
        ]
        return np.array(spans, int).reshape(-1, 3)

    def describe_overruns(self, durations: Mapping[str, float], hint: str = _OVERRUN_HINT) -> list[str]:
        """Return a message with `hint` for each utterance whose phones end after its `durations` entry, in seconds."""
        return [
            f"utterance {utterance}: its phones run to {phones[-1].end:g} s, expected at most its duration "
            f"{duration:g} s. {hint}"
            for utterance, duration in durations.items()
            if (phones := self.alignment.get(utterance)) and phones[-1].end > duration + MAX_OVERSHOOT_SECONDS
        ]

    def validate_durations(self, durations: Mapping[str, float]) -> None:
        """Raise InputError for all utterances whose phones end after their `durations` entry, in seconds."""
        raise_problems(self.describe_overruns(durations), self.ctm)


def load_phone_labels(ctm: Path, utterances: Collection[str], data_path: Path) -> PhoneLabels:
    """Read from `ctm` the labels of `utterances`, which belong to the data directory `data_path`."""
    all_labels = PhoneLabels.from_ctm(ctm)
    labels = all_labels.select_utterances(utterances)
    if not labels.alignment:
        raise InputError(
            f"{ctm} labels no utterance of {data_path}: its first field must have ids such as "
            f"{format_names(utterances, 2)}, got {format_names(all_labels.alignment, 2) or 'an empty file'}"
        )
    return labels


def _match_utterance(utterances: Collection[str], audio_path: Path) -> list[str]:
    """Return the `utterances` that are named for `audio_path`, preferring the id that matches most of the path."""
    parts = audio_path.absolute().with_suffix("").parts
    for start in range(len(parts)):
        for separator in "-/_":
            if (name := separator.join(parts[start:])) in utterances:
                return [name]
    return [name for name in utterances if name.endswith(f"-{audio_path.stem}")]


def read_audio_phones(ctm: Path, audio_path: Path, seconds: float) -> list[Phone]:
    """Read from `ctm` the phones of the file `audio_path`, whose duration is `seconds`.

    They are those of the utterance that is named for the file, or else of the only utterance.
    """
    labels = PhoneLabels.from_ctm(ctm)
    candidates = _match_utterance(labels.alignment, audio_path) or list(labels.alignment)
    if len(candidates) != 1:
        raise InputError(
            f"{ctm} has the utterances {format_names(candidates) or '(none)'}, and no single one is named for "
            f"{audio_path.name}. Pass a CTM of this audio file alone."
        )
    labels.validate_durations({candidates[0]: seconds})
    return labels.alignment[candidates[0]]
