import struct

import pytest
from support import format_textgrid, write_lines

from spkmi.errors import InputError
from spkmi.io.textgrid import read_tiers

WORDS = [(-0.5, 1e-5, 'say "é" [1]\nitem [2]: ! 3'), (1e-5, 1, "")]
PHONES = [(-0.5, 0.25, ""), (0.25, 0.5, "æ"), (0.5, 1, "s")]
TIERS = [("words", WORDS), ("words", [(0.75, "bell")]), ("phones", PHONES)]


def get_tier_class(entries):
    return "IntervalTier" if len(entries[0]) == 3 else "TextTier"


def format_value(value):
    return '"' + value.replace('"', '""') + '"' if isinstance(value, str) else str(value)


def format_text(is_long):
    def format_field(name, value):
        return f"    {name} = {format_value(value)} " if is_long else format_value(value)

    time_range = [format_field("xmin", -0.5), format_field("xmax", 1)]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *time_range]
    lines += ["tiers? " * is_long + "<exists>", format_field("size", 3), "item []:" * is_long]
    for name, entries in TIERS:
        lines += ["item [1]:" * is_long, format_field("class", get_tier_class(entries)), format_field("name", name)]
        lines += [*time_range, format_field("intervals: size", len(entries))]
        for entry in entries:
            lines += ["intervals [1]:" * is_long, *(format_field("value", value) for value in entry)]
    return "\n".join(lines).rstrip()


def format_chronological():
    lines = ['"Praat chronological TextGrid text file"', "-0.5 1   ! Time domain.", "3   ! Number of tiers."]
    lines += [f'"{get_tier_class(entries)}" "{name}" -0.5 1' for name, entries in TIERS]
    records = [(tier_number, *entry) for tier_number, (_, entries) in enumerate(TIERS, 1) for entry in entries]
    # Sorting by end time puts the point before the last interval, because the loss of a final point is undetectable.
    records.sort(key=lambda record: record[-2])
    return "\n".join([*lines, *("! tier 1:\n" + " ".join(map(format_value, record)) for record in records)])


def encode_binary():
    def encode_utf16(text):
        return struct.pack(">HH", 0xFFFF, len(text)) + text.encode("utf-16-be")

    content = b"ooBinaryFile\x08TextGrid" + struct.pack(">dd?i", -0.5, 1, True, 3)
    for name, entries in TIERS:
        tier_class = get_tier_class(entries).encode()
        content += bytes([len(tier_class)]) + tier_class + struct.pack(">H", len(name)) + name.encode()
        content += struct.pack(">ddi", -0.5, 1, len(entries))
        content += b"".join(struct.pack(f">{len(times)}d", *times) + encode_utf16(label) for *times, label in entries)
    return content


CONTENT_BY_FORMAT = {
    "long": format_text(True).encode(),
    "long, CRLF": format_text(True).replace("\n", "\r\n").encode("utf-8-sig"),
    "short, Latin-1": format_text(False).encode("latin-1"),
    "short, UTF-16": ("\ufeff" + format_text(False)).encode("utf-16-be"),
    "chronological": format_chronological().encode(),
    "binary": encode_binary(),
}


@pytest.mark.parametrize("format_name", CONTENT_BY_FORMAT)
def test_read_tiers_reads_every_entry(tmp_path, format_name):
    path = tmp_path / "u.TextGrid"
    path.write_bytes(CONTENT_BY_FORMAT[format_name])
    tiers = read_tiers(path)
    assert [tier.entries for tier in tiers] == [WORDS, [(0.75, 0.75, "bell")], PHONES]
    assert [(tier.name, tier.has_intervals) for tier in tiers] == [("words", True), ("words", False), ("phones", True)]


@pytest.mark.parametrize("format_name", CONTENT_BY_FORMAT)
def test_read_tiers_rejects_truncation_at_any_byte(tmp_path, format_name):
    path, content = tmp_path / "u.TextGrid", CONTENT_BY_FORMAT[format_name]
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"u\.TextGrid"):
            read_tiers(path)


def test_read_tiers_rejects_entries_beyond_declared_size(tmp_path):
    text = format_textgrid(("phones", PHONES)).replace("size = 3", "size = 2")
    with pytest.raises(InputError, match="size fields"):
        read_tiers(write_lines(tmp_path / "u.TextGrid", [text]))
