"""A parser for Praat's long, short, chronological and binary TextGrid formats. It rejects incomplete files."""

import codecs
import re
import struct
from math import isfinite
from pathlib import Path
from typing import NamedTuple

from spkmi.errors import InputError

_BINARY_MAGIC = b"ooBinaryFile"
_CHRONOLOGICAL_HEADER = "Praat chronological TextGrid text file"
# Praat's tokens are free-standing strings, numbers and flags. All other text, such as `xmin =`, is a comment.
_TOKEN_PATTERN = re.compile(
    r"""(?: [\s=]+ | !.* | \[[^\]\n"]*\] | [^\s="<\d+.-][^\s="]* )*+
        (?: (?P<string>"(?:[^"]|"")*+") | (?P<flag><\w+>) | (?P<number>[\d+.-][^\s"!]*) | (?P<invalid>.) | \Z )""",
    re.VERBOSE,
)
# Praat writes 17 digits, but scripts round.
_TIME_TOLERANCE_SECONDS = 1e-3
_TRUNCATED = "the file is truncated"


class Interval(NamedTuple):
    start: float
    end: float
    label: str


class Tier(NamedTuple):
    name: str
    has_intervals: bool  # False for a point tier, whose entries have start == end
    end: float
    entries: list[Interval]


class _TextReader:
    """Reads the tokens of the text formats. Malformed input raises ValueError."""

    def __init__(self, content: bytes) -> None:
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            text = content.decode("utf-16")
        else:
            try:
                text = content.decode("utf-8-sig")
            except UnicodeDecodeError:
                text = content.decode("latin-1")  # Praat's other output encoding
        self._text = re.sub(r"\r\n?", "\n", text)
        self._tokens = _TOKEN_PATTERN.finditer(self._text)
        self._next_token = next(self._tokens)

    def is_at_end(self) -> bool:
        return self._next_token.lastgroup is None

    def _read_token(self, token_type: str) -> str:
        token = self._next_token
        if token.lastgroup is None or token["invalid"]:
            raise ValueError(_TRUNCATED)
        if token.lastgroup != token_type:
            line_number = self._text.count("\n", 0, token.end()) + 1
            raise ValueError(f"expected a {token_type} in line {line_number}, got {token[token.lastgroup][:20]}")
        self._next_token = next(self._tokens)
        return token[token_type]

    def read_string(self) -> str:
        return self._read_token("string")[1:-1].replace('""', '"')

    read_class_name = read_string

    def read_time(self) -> float:
        return float(self._read_token("number"))

    def read_integer(self) -> int:
        return int(self._read_token("number"))

    def read_flag(self) -> bool:
        return self._read_token("flag") == "<exists>"


class _BinaryReader:
    """Reads the values of the big-endian binary format. Malformed input raises ValueError."""

    def __init__(self, content: bytes) -> None:
        self._content, self._offset = content, len(_BINARY_MAGIC)

    def is_at_end(self) -> bool:
        return self._offset == len(self._content)

    def _read_bytes(self, size: int) -> bytes:
        self._offset += size
        if self._offset > len(self._content):
            raise ValueError(_TRUNCATED)
        return self._content[self._offset - size : self._offset]

    def read_class_name(self) -> str:
        return self._read_bytes(self._read_bytes(1)[0]).decode("latin-1")

    def read_string(self) -> str:
        length = int.from_bytes(self._read_bytes(2))
        if length != 0xFFFF:
            return self._read_bytes(length).decode("latin-1")
        return "".join(self._read_utf16_character() for _ in range(int.from_bytes(self._read_bytes(2))))

    def _read_utf16_character(self) -> str:
        code_unit = self._read_bytes(2)
        is_high_surrogate = 0xD8 <= code_unit[0] <= 0xDB
        return (code_unit + self._read_bytes(2 * is_high_surrogate)).decode("utf-16-be")

    def read_time(self) -> float:
        return struct.unpack(">d", self._read_bytes(8))[0]

    def read_integer(self) -> int:
        return int.from_bytes(self._read_bytes(4))

    def read_flag(self) -> bool:
        return self._read_bytes(1) != b"\0"


type _Reader = _TextReader | _BinaryReader


def _parse_tier_header(reader: _Reader) -> Tier:
    """Parse the next tier header from `reader` into a tier without entries."""
    class_name, name = reader.read_class_name(), reader.read_string()
    _start, end = reader.read_time(), reader.read_time()
    if class_name not in ("IntervalTier", "TextTier"):
        raise ValueError(f"expected IntervalTier or TextTier, got {class_name[:20]!r}")
    return Tier(name, class_name == "IntervalTier", end, [])


def _parse_entry(reader: _Reader, tier: Tier) -> Interval:
    start = reader.read_time()
    end = reader.read_time() if tier.has_intervals else start
    if not (isfinite(start) and isfinite(end) and start <= end):
        raise ValueError(f"expected finite times with start <= end in tier {tier.name!r}, got {start:g} to {end:g}")
    return Interval(start, end, reader.read_string())


def _parse_sequential_tiers(reader: _Reader) -> list[Tier]:
    """Parse the body of the formats in which each tier lists its entries."""
    tiers = []
    for _ in range(reader.read_integer() if reader.read_flag() else 0):
        tier = _parse_tier_header(reader)
        tier.entries.extend(_parse_entry(reader, tier) for _ in range(reader.read_integer()))
        tiers.append(tier)
    if not reader.is_at_end():
        raise ValueError("the file has more entries than its size fields declare")
    return tiers


def _parse_chronological_tiers(reader: _Reader) -> list[Tier]:
    """Parse the body of the format in which the entries of all tiers are interleaved by time."""
    tiers = [_parse_tier_header(reader) for _ in range(reader.read_integer())]
    while not reader.is_at_end():
        if not 1 <= (tier_number := reader.read_integer()) <= len(tiers):
            raise ValueError(f"expected a tier number between 1 and {len(tiers)}, got {tier_number}")
        tier = tiers[tier_number - 1]
        tier.entries.append(_parse_entry(reader, tier))
    # This format has no entry counts, but Praat's intervals always extend to the end of their tier.
    for tier in tiers:
        if tier.has_intervals and not any(entry.end >= tier.end - _TIME_TOLERANCE_SECONDS for entry in tier.entries):
            raise ValueError(_TRUNCATED)
    return tiers


def _parse_textgrid(content: bytes) -> list[Tier]:
    reader = _BinaryReader(content) if content.startswith(_BINARY_MAGIC) else _TextReader(content)
    class_name = reader.read_class_name()
    if class_name.startswith("ooTextFile"):
        class_name = reader.read_class_name()
    if class_name not in ("TextGrid", _CHRONOLOGICAL_HEADER):
        raise ValueError(f"expected the object class 'TextGrid', got {class_name[:20]!r}")
    _start, _end = reader.read_time(), reader.read_time()
    return _parse_sequential_tiers(reader) if class_name == "TextGrid" else _parse_chronological_tiers(reader)


def read_tiers(path: Path) -> list[Tier]:
    """Read all tiers of the TextGrid file `path`, in any of the four formats."""
    try:
        return _parse_textgrid(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not a valid TextGrid: {error}. Copy it again, or save it from Praat.") from None
