"""Phone symbols and their mapping to phone classes. The built-in tables are in class_tables/."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

BUILT_IN_TABLE_DIRECTORY = Path(__file__).parent / "class_tables"
# A directory of class tables has a file <alphabet>.classes for each of these.
ALPHABETS = ("timit", "arpabet", "kaldi", "ipa")
# The class name and index of phones that are known but unused: silence, closures and affricates.
EXCLUDED_CLASS, EXCLUDED_INDEX = "-", -1
PAPER_CLASSES = ("stops", "fricatives", "nasals", "semivowels", "vowels")
SPOKEN_NOISE = "spn"
_GLIDES = "jwɥɹ"


class Phone(NamedTuple):
    """A phone and its interval, in seconds from the start of the utterance."""

    start: float
    end: float
    name: str


def normalize_phone(name: str) -> str:
    """Strip Kaldi's word-position suffix and ARPAbet's stress digit from the phone `name`."""
    name = re.sub(r"(?<=.)_[BEIS]$", "", name)
    return re.sub(r"(?i)^(A[AEHOWXY]R?|E[HRY]|I[HXY]|O[WY]|U[HWX])[012]$", r"\1", name)


def is_pause(phone: str) -> bool:
    """Return whether `phone` is a pause symbol of TIMIT, Kaldi, PocketSphinx or the Montreal Forced Aligner."""
    return phone.lower() in ("sil", "sp", "pau", "h#", "<sil>", "<eps>")


def is_noise(phone: str) -> bool:
    """Return whether `phone` denotes a noise or an out-of-vocabulary word."""
    return bool(re.fullmatch(r"(?i)spn|nsn|lau|\+.*\+|<.*>", phone)) and not is_pause(phone)


def is_ipa(phones: Collection[str]) -> bool:
    """Return whether the symbols `phones` are IPA: some are not ASCII, and the common ARPAbet vowels are absent."""
    has_arpabet = any(normalize_phone(phone).lower() in ("iy", "ih", "ah") for phone in phones)
    return not has_arpabet and not all(map(str.isascii, phones))


def _is_diacritic(character: str) -> bool:
    return character == ":" or unicodedata.category(character) in ("Mn", "Lm", "Sk")


def _strip_diacritics(phone: str) -> Iterator[str]:
    """Yield the IPA `phone` without leading marks such as stress, and then with one diacritic fewer each time."""
    characters = list(dropwhile(_is_diacritic, unicodedata.normalize("NFD", phone)))
    yield "".join(characters)
    for index in reversed(range(len(characters))):
        if _is_diacritic(characters[index]):
            del characters[index]
            yield "".join(characters)


@dataclass(frozen=True)
class PhoneClasses:
    """A table from phone symbols to class names."""

    table: Mapping[str, str]
    source: str = "the class table"  # its name in messages

    @cached_property
    def names(self) -> list[str]:
        """The class names in index order: the paper's, then any others sorted. The table's row order is ignored."""
        used_names = set(self.table.values()) - {EXCLUDED_CLASS}
        return [name for name in PAPER_CLASSES if name in used_names] + sorted(used_names.difference(PAPER_CLASSES))

    @cached_property
    def _nfd_table(self) -> dict[str, str]:
        return {unicodedata.normalize("NFD", phone): name for phone, name in self.table.items()}

    def _find_ipa_class(self, phone: str) -> str | None:
        """Find the class of `phone` by its most specific listed form. An unlisted diphthong is a vowel."""
        variants = list(_strip_diacritics(phone))
        for variant in variants:
            if name := self._nfd_table.get(f"/{variant}/") or self._nfd_table.get(variant):
                return name
        letters = variants[-1]
        if len(letters) < 2:
            return None
        expected_vowels = (letters[0], *set(letters[1:]).difference(_GLIDES))
        return "vowels" if all(self._find_ipa_class(letter) == "vowels" for letter in expected_vowels) else None

    def find_class_index(self, phone: str, *, in_ipa: bool = False) -> int | None:
        """Return the class index of `phone`, EXCLUDED_INDEX if it is excluded, or None if it is not in the table.

        An exact match has priority over a normalised one. With `in_ipa`, an entry such as /y/ has priority over both,
        because other alphabets use that symbol for a different phone.
        """
        normalized = normalize_phone(phone)
        keys = (*([f"/{normalized}/"] if in_ipa else []), phone, normalized, normalized.lower(), normalized.upper())
        name = next((self.table[key] for key in keys if key in self.table), None) or self._find_ipa_class(normalized)
        if name is None:
            return None
        return EXCLUDED_INDEX if name == EXCLUDED_CLASS else self.names.index(name)
