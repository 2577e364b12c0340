import numpy as np
import pytest
from support import ROOT

from spkmi.io.alignments import read_classes
from spkmi.phonetic.phone_classes import ALPHABETS, BUILT_IN_TABLE_DIRECTORY


def read_built_in_table(alphabet):
    return read_classes(BUILT_IN_TABLE_DIRECTORY / f"{alphabet}.classes")


def test_timit_table_has_published_class_sizes():
    timit = read_built_in_table("timit")
    assert timit.names == ["stops", "fricatives", "nasals", "semivowels", "vowels"]
    assert np.bincount([timit.find_class_index(phone) + 1 for phone in timit.table]).tolist() == [11, 8, 8, 7, 7, 20]


def test_arpabet_table_agrees_with_timit_table():
    timit, arpabet = read_built_in_table("timit"), read_built_in_table("arpabet")
    common_phones = [phone for phone in arpabet.table if timit.find_class_index(phone) is not None]
    assert arpabet.names == timit.names
    assert len(common_phones) == 39
    assert all(timit.find_class_index(phone) == arpabet.find_class_index(phone) for phone in common_phones)


@pytest.mark.parametrize(("phone", "expected"), [("AH0_B", 4), ("S_S", 1), ("sil", -1), ("SIL_E", -1), ("XX", None)])
def test_find_class_index_ignores_stress_and_word_position(phone, expected):
    assert read_built_in_table("arpabet").find_class_index(phone) == expected


@pytest.mark.parametrize("alphabet", ALPHABETS)
def test_recipe_table_links_to_built_in_table(alphabet):
    name = f"{alphabet}.classes"
    assert (ROOT / "egs/timit/conf" / name).samefile(ROOT / "spkmi/phonetic/class_tables" / name)
