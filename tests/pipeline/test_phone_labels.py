# ruff: noqa: RUF001

import unicodedata
from pathlib import Path

import pytest
from support import write_lines

from spkmi.errors import InputError
from spkmi.pipeline.phone_labels import PhoneClassOptions, PhoneLabels, load_phone_labels, read_audio_phones

# The phones of each class in index order, and then the excluded phones.
MFA = [
    "b bʲ c cʰ cʷ d dʲ d̪ k kp kʰ kʷ p pʰ pʲ t tʰ tʷ t̪ ɟ ɟʷ ɡ ɡb ɡʷ ɖ ʈ ʈʲ ɾ ɾʲ ʔ",
    "f fʲ fʷ s v vʲ z ç çː ð ʃ ʒ θ",
    "m mʲ m̩ n n̩ ŋ ɱ ɲ ɾ̃",
    "h j l w ɫ ɫ̩ ɹ ʋ ʎ",
    "a aj aw aː e ej eː i iː o ow oː u uː æ ɐ ɑ ɑː ɒ ɒː ɔ ɔj ə əw ɚ ɛ ɛː ɜ ɜː ɝ ɪ ʉ ʉː ʊ ã ˈaɪ y yː",
    "dʒ tʃ t͡ʃ tʃʰ spn sil",
]
KALDI = ["dx", "zh", "en", "y el", "aw ow ix iy", "cl vcl sil epi jh"]


def make_labels(directory, phones):
    """Label the utterance u with `phones` of one second each."""
    return PhoneLabels.from_ctm(
        write_lines(directory / "ctm", (f"u 1 {start} 1 {name}" for start, name in enumerate(phones)))
    )


@pytest.mark.parametrize(("groups", "form"), [(MFA, "NFC"), (MFA, "NFD"), (KALDI, "NFC")])
def test_built_in_table_classifies_aligner_phones(tmp_path, groups, form):
    indexed_groups = zip((0, 1, 2, 3, 4, -1), groups, strict=True)
    expected = {phone: index for index, group in indexed_groups for phone in unicodedata.normalize(form, group).split()}
    actual = make_labels(tmp_path, expected).require_class_indices(PhoneClassOptions().table)
    assert actual == {unicodedata.normalize("NFC", phone): index for phone, index in expected.items()}


@pytest.mark.parametrize(
    ("phone", "hint"), [*((phone, "--classes") for phone in ("XX", "the", "ʘ", "ː")), ("12", "--phones")]
)
def test_require_class_indices_rejects_unknown_phone(tmp_path, phone, hint):
    with pytest.raises(InputError, match=f"got {phone}.*{hint}"):
        make_labels(tmp_path, [phone]).require_class_indices(PhoneClassOptions().table)


def test_class_spans_are_clipped_and_omit_excluded_phones(tmp_path):
    labels = make_labels(tmp_path, ["m", "sil", "aa"])
    spans = labels.compute_class_spans("u", {"m": 2, "sil": -1, "aa": 4}, 100, 280)
    assert spans.tolist() == [[0, 100, 2], [200, 280, 4]]


def test_validate_durations_tolerates_only_small_overrun(tmp_path):
    labels = make_labels(tmp_path, ["m", "aa"])
    labels.validate_durations({"u": 1.6, "unlabelled": 0})
    with pytest.raises(InputError, match=r"utterance u.* 2 s.* 1\.4 s"):
        labels.validate_durations({"u": 1.4})


def test_load_phone_labels_rejects_ctm_of_other_utterances(tmp_path):
    with pytest.raises(InputError, match="expected-id, got other-id"):
        load_phone_labels(write_lines(tmp_path / "ctm", ["other-id 1 0 1 m"]), ["expected-id"], tmp_path)


@pytest.mark.parametrize("ids", [["unrelated"], ["ann-one", "one"], ["one", "two"], ["x-one", "x-two"]])
def test_read_audio_phones_selects_utterance_by_path(tmp_path, ids):
    ctm = write_lines(tmp_path / "ctm", (f"{name} 1 0 1 p{index}" for index, name in enumerate(ids)))
    assert read_audio_phones(ctm, Path("/corpus/ann/one.wav"), 1) == [(0, 1, "p0")]


def test_read_audio_phones_rejects_ambiguous_ids(tmp_path):
    with pytest.raises(InputError, match=r"a-one, b-one.*one\.wav"):
        read_audio_phones(write_lines(tmp_path / "ctm", ["a-one 1 0 1 m", "b-one 1 0 1 m"]), Path("/corpus/one.wav"), 1)
