import pytest

from spkmi.errors import InputError
from spkmi.io.column_lists import BASELINE_COLUMNS, format_columns, parse_columns


def test_parse_columns_expands_ranges():
    assert parse_columns("0-18,20-50", 60) == BASELINE_COLUMNS


def test_parse_columns_inverts_format_columns(rng):
    for _ in range(50):
        columns = tuple(rng.permutation(12)[: rng.integers(1, 13)].tolist())
        assert parse_columns(format_columns(columns), 12) == columns


@pytest.mark.parametrize("text", ["", "3-1", "a", "0-60", "1,1", "-1", "0-99999999999999"])
def test_parse_columns_rejects_invalid_list(text):
    with pytest.raises(InputError):
        parse_columns(text, 60)
