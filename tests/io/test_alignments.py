import pytest
from support import format_textgrid, write_lines

from spkmi.errors import InputError
from spkmi.io.alignments import read_ctm, read_textgrid_phones

PHONES = [(-0.5, 0.25, ""), (0.25, 0.5, "æ"), (0.5, 1, "s")]
VALID_CTM = ["u 1 0 0.25 sil", "u 1 0.25 0.1 AH", "u 1 0.35 0.15 S"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("u 1 0.3 0.2 T", "AH and T at 0.3 s"),
        ("u 1 0.25 0.1 AH", "AH and AH at 0.25 s"),
        ("u 0.5 0.1 T", "line 4"),
        ("u 1 nan 1 T", "line 4"),
        ("u 1 1 -1 T", "line 4"),
    ],
)
def test_read_ctm_rejects_invalid_line(tmp_path, line, expected):
    with pytest.raises(InputError, match=f"bad.ctm.*{expected}"):
        read_ctm(write_lines(tmp_path / "bad.ctm", [*VALID_CTM, line]))


def test_read_textgrid_phones_clips_negative_time_and_labels_silence(tmp_path):
    path = write_lines(tmp_path / "u.TextGrid", [format_textgrid(("phones", PHONES))])
    assert read_textgrid_phones(path, ["s"]) == {"s": [(0, 0.25, "sil"), *PHONES[1:]]}


@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        ([("phones", PHONES), ("phones", [(0, 1, "t")])], "'phones', got two"),
        ([("phones", [(-1, -0.5, "t"), *PHONES])], "t at -1 s"),
        ([("words", PHONES)], "'words'"),
    ],
)
def test_read_textgrid_phones_rejects_file_that_would_lose_phones(tmp_path, tiers, expected):
    with pytest.raises(InputError, match=expected):
        read_textgrid_phones(write_lines(tmp_path / "u.TextGrid", [format_textgrid(*tiers)]), ["s"])
