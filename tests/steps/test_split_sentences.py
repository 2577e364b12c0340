from collections import Counter

from support import read_fields, read_lines, write_lines


def test_split_sentences_partitions_each_speaker(labelled):
    subsets = {name: dict(read_fields(labelled / name / "utt2spk")) for name in ("train", "search", "test")}
    assert [set(Counter(utt2spk.values()).values()) for utt2spk in subsets.values()] == [{5}, {2}, {3}]
    assert len({utterance for utt2spk in subsets.values() for utterance in utt2spk}) == 80
    assert {row[0] for row in read_fields(labelled / "test/phones.ctm")} == subsets["test"].keys()


def test_split_sentences_depends_on_seed(spkmi, labelled):
    default_split = read_fields(labelled / "test/utt2spk")
    spkmi("split_sentences", "--seed", 1, labelled / "all", labelled)
    assert read_fields(labelled / "test/utt2spk") != default_split


def test_split_sentences_drops_speaker_with_too_few_labels(spkmi, labelled):
    lines = [line for line in read_lines(labelled / "all/phones.ctm") if "maaa0-sx1" not in line]
    summary = spkmi(
        "split_sentences", "--ctm", write_lines(labelled / "partial.ctm", lines), labelled / "all", labelled
    )
    assert "7 speakers: 35 train, 14 search, 21 test" in summary
    assert "1 unlabelled, 1 speakers dropped" in summary
