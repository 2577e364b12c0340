import gzip
import re
import sys
import tarfile

import numpy as np
import pytest
from support import encode_sphere, read_fields, read_lines, run_checked, synthesize_speech, write_lines

from spkmi.io.text_tables import read_keyed_table
from spkmi.io.wav_scp import read_recording


def format_key_row(model, segment, channel, pin, gender="m"):
    return f"{model} {segment} ENG 1 {channel} {pin} x x {gender}" + " x" * 12


# The segments of each PIN. Only a training list connects aaac to PIN 70.
SEGMENTS_BY_PIN = {70: "aaaa aaab taaa", 71: "taab", 73: "aaad", 74: "aaae"}


def write_speaker_list(corpus, speakers, *extra_lines):
    sides = [
        f"{speaker} m sre2004 {segment} A" for speaker, segments in speakers.items() for segment in segments.split()
    ]
    return write_lines(
        corpus / "keys/speaker_list", [*sides, "99 m sre2006 aaaa A", "99 m sre2008 aaad B", *extra_lines]
    )


@pytest.fixture
def corpus(tmp_path):
    """A tiny SRE04/05 in which every rule of the protocol decides at least one side or trial."""
    left, right = synthesize_speech(0.1), synthesize_speech(0.1, voice=1)
    for directory, names in (
        ("04/r93_6_1/train/data", "aaaa aaab aaac aaad aaae tena"),
        ("04/r93_5_1/test/data", "taaa taab taac taad"),
    ):
        (tmp_path / directory).mkdir(parents=True)
        for name in names.split():
            (tmp_path / directory / f"{name}.sph").write_bytes(encode_sphere(left.tobytes(), 800))
    for directory, names in (
        ("train/data/speech", "eaaa eaab eaac eaad eaae"),
        ("test/data/speech", "xaaa xaab xaac xaad"),
    ):
        (tmp_path / directory).mkdir(parents=True)
        for name in names.split():
            (tmp_path / directory / f"{name}.sph").write_bytes(
                encode_sphere(np.column_stack([left, right]).tobytes(), 800, 2)
            )
    write_lines(tmp_path / "04/r93_6_1/train/male/1side.trn", ["1 aaaa.sph", "2 aaad.sph"])
    write_lines(tmp_path / "04/r93_6_1/train/male/3sides.trn", ["3 aaaa.sph,aaab.sph,aaac.sph"])
    write_lines(tmp_path / "04/r93_6_1/train/male/10sec.trn", ["4 tena.sph"])
    write_lines(tmp_path / "04/r93_6_1/train/female/1side.trn", ["5 aaae.sph"])
    sre04_key = ["taaa ENG c1 B 1s 70 m", "taab ENG c1 A 1s 71 m", "taac ENG c2 A 30 71 m", "taae ENG c1 B 1s 70 m"]
    write_lines(tmp_path / "keys/sre04_key-v2.txt", [*sre04_key, "taad ENG c3 x 1c 72 m"])
    write_speaker_list(tmp_path, SEGMENTS_BY_PIN)
    write_lines(
        tmp_path / "train/data/male/1conv4w.trn", ["M1 eaaa.sph:B", "M2 eaab.sph:A", "M3 eaac.sph:B", "M4 eaad.sph:A"]
    )
    write_lines(tmp_path / "train/data/female/1conv4w.trn", ["M5 eaae.sph:A"])
    key = [
        format_key_row("m1", "xaaa", "a", 10),
        format_key_row("m2", "xxxx", "a", 10),
        format_key_row("m3", "xaaa", "b", 11),
    ]
    key += [
        format_key_row("m3", "xaab", "a", "xxxx"),
        format_key_row("m3", "xaac", "a", 11),
        format_key_row("m4", "xxxx", "a", 12),
    ]
    write_lines(tmp_path / "keys/sre05-key-v7b.txt", [*key, format_key_row("m5", "xaad", "a", 13, "f")])
    sides = ["xaaa a", "xaaa b", "xaab a", "xaac a"]
    index = [f"{model} m {side}" for model in ("M1", "M2", "M3", "M4") for side in sides]
    write_lines(tmp_path / "keys/1conv4w-1conv4w.ndx", [*index, "M5 f xaad a"])
    write_lines(tmp_path / "keys/model-errors-v0.txt", ["# withdrawn", "m4"])
    write_lines(tmp_path / "keys/testseg-error-v1.txt", ["xaac m1 m3"])
    return tmp_path


def get_arguments(corpus, output_name="data"):
    return [corpus / name for name in ("04", "train", "test", "keys", output_name)]


def test_trials_are_labeled_by_pin_or_dropped(spkmi, corpus):
    summary = spkmi("prepare_sre", *get_arguments(corpus))
    assert read_lines(corpus / "data/test/trials") == [
        "M1 10-xaaa-a target",
        "M1 11-xaaa-b nontarget",
        "M2 10-xaaa-a target",
        "M2 11-xaaa-b nontarget",
        "M2 11-xaac-a nontarget",
        "M3 10-xaaa-a nontarget",
        "M3 11-xaaa-b target",
    ]
    assert "dropped 3 unkeyed and 6 in the errata" in summary
    # M4 is withdrawn, and so is M3's target on xaac.
    assert all(count in spkmi.warnings for count in ("4 models", "274", "4 target", "1231", "12 impostor"))


def test_enrollment_uses_listed_channel_and_speaker(spkmi, corpus):
    spkmi("prepare_sre", *get_arguments(corpus))
    assert read_fields(corpus / "data/enroll/model2spk") == [["M1", "10"], ["M2", "10"], ["M3", "11"]]
    second_channel = read_keyed_table(corpus / "data/enroll/wav.scp")["M1-eaaa-b"]
    assert np.array_equal(read_recording(second_channel).samples, synthesize_speech(0.1, voice=1))


def test_background_contains_each_full_side_once(spkmi, corpus):
    spkmi("prepare_sre", *get_arguments(corpus))
    expected = ["70 70-aaaa 70-aaab 70-aaac 70-taaa", "71 71-taab", "73 73-aaad"]
    assert read_lines(corpus / "data/background/spk2utt") == expected
    spkmi("prepare_sre", "--gender", "both", *get_arguments(corpus))
    assert ["74", "f"] in read_fields(corpus / "data/background/spk2gender")
    assert "M5 13-xaad-a target" in read_lines(corpus / "data/test/trials")


@pytest.mark.parametrize("convert_case", [str.upper, str.lower])
def test_output_is_independent_of_table_formatting(spkmi, corpus, convert_case):
    spkmi("prepare_sre", *get_arguments(corpus, "clean"))
    for path in [*corpus.glob("**/*.trn"), *corpus.glob("keys/*")]:
        text = "\ufeff" + "\r\n\r\n".join(convert_case(line).replace(" ", "\t") for line in read_lines(path)[::-1])
        path.write_bytes(text.encode())
        if "key" in path.name:
            path.with_name(path.name + ".gz").write_bytes(gzip.compress(text.encode()))
            path.unlink()
    spkmi("prepare_sre", *get_arguments(corpus))
    for path in corpus.glob("clean/[bet]*/*"):
        assert path.read_text() == (corpus / "data" / path.parent.name / path.name).read_text()


def test_latest_index_version_is_used(spkmi, corpus):
    write_lines(corpus / "keys/1conv4w-1conv4w-v2.ndx", ["M1 m xaaa a", "M1 m xaaa b"])
    spkmi("prepare_sre", *get_arguments(corpus))
    assert len(read_fields(corpus / "data/test/trials")) == 2


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ("keys/sre05-key-v7b.txt", "openslr"),
        ("keys/speaker_list", "openslr.org/15"),
        ("keys/1conv4w-1conv4w.ndx", ".ndx"),
        ("test/data/speech/xaac.sph", "xaac.sph"),
    ],
)
def test_missing_file_error_names_source(spkmi, corpus, missing, expected):
    (corpus / missing).unlink()
    assert expected in spkmi.expect_error("prepare_sre", *get_arguments(corpus))
    assert not (corpus / "data/test").exists()


def test_shared_speaker_is_rejected_or_dropped(spkmi, corpus):
    key = corpus / "keys/sre04_key-v2.txt"
    key.write_text(key.read_text().replace(" 71 ", " 11 "))
    assert re.search(r"speakers 11 .*--drop-shared-speakers", spkmi.expect_error("prepare_sre", *get_arguments(corpus)))
    spkmi("prepare_sre", "--drop-shared-speakers", "true", *get_arguments(corpus))
    assert [row[0] for row in read_fields(corpus / "data/background/spk2utt")] == ["70", "73"]


def read_background_segments(data):
    """Read the segments of each background speaker in the directory `data`."""
    return {
        speaker: {side.rpartition("-")[2] for side in sides}
        for speaker, *sides in read_fields(data / "background/spk2utt")
    }


@pytest.mark.parametrize(
    ("name", "member"),
    [("speaker_list.gz", ""), ("speaker_list.tgz", "speaker_list"), ("15/speaker_list.tar.gz", "./x/speaker_list")],
)
def test_speaker_list_is_read_from_archive(spkmi, corpus, name, member):
    spkmi("prepare_sre", *get_arguments(corpus, "unpacked"))
    unpacked, packed = (corpus / "keys/speaker_list").rename(corpus / "list"), write_lines(corpus / "keys" / name, [])
    if member:
        with tarfile.open(packed, "w:gz") as archive:
            archive.add(corpus / "keys/model-errors-v0.txt", "._speaker_list")
            archive.add(unpacked, member)
    else:
        packed.write_bytes(gzip.compress(unpacked.read_bytes()))
    spkmi("prepare_sre", *get_arguments(corpus))
    assert read_background_segments(corpus / "data") == read_background_segments(corpus / "unpacked")
    packed.write_bytes(packed.read_bytes()[:60])
    assert name in spkmi.expect_error("prepare_sre", *get_arguments(corpus))


def test_speaker_list_ids_are_mapped_to_pins(spkmi, corpus):
    """The list's id 71 is not the speaker with PIN 71, and its id 10 is not the evaluation speaker."""
    write_speaker_list(corpus, {10: "aaaa aaab taaa", 70: "taab", 71: "aaad"})
    spkmi("prepare_sre", *get_arguments(corpus))
    assert read_background_segments(corpus / "data") == {
        "70": {"aaaa", "aaab", "aaac", "taaa"},
        "71": {"taab"},
        "sre0471": {"aaad"},
    }


@pytest.mark.parametrize("side", ["eaaa B", "xaaa A"])
def test_speaker_list_detects_shared_speaker_missing_from_keys(spkmi, corpus, side):
    write_speaker_list(corpus, SEGMENTS_BY_PIN, "70 m sre2005 eaaa A", "71 m sre2006 xaaa A", f"73 m sre2005 {side}")
    assert re.search(r"speakers 73 .*--drop-shared-speakers", spkmi.expect_error("prepare_sre", *get_arguments(corpus)))
    spkmi("prepare_sre", "--drop-shared-speakers", "true", *get_arguments(corpus))
    assert list(read_background_segments(corpus / "data")) == ["70", "71"]


def test_unlabeled_side_is_dropped(spkmi, corpus):
    write_speaker_list(corpus, {70: "aaaa taaa"})
    spkmi("prepare_sre", *get_arguments(corpus))
    assert "sides aaad " in spkmi.warnings
    assert list(read_background_segments(corpus / "data")) == ["70", "71"]
    write_speaker_list(corpus, {70: "taaa"})
    assert "openslr.org/15" in spkmi.expect_error("prepare_sre", *get_arguments(corpus))


def test_segment_with_two_listed_sides_is_dropped(spkmi, corpus):
    write_speaker_list(corpus, SEGMENTS_BY_PIN, "75 m sre2004 aaad B")
    spkmi("prepare_sre", "--gender", "both", *get_arguments(corpus))
    assert "sides aaad " in spkmi.warnings
    assert list(read_background_segments(corpus / "data")) == ["70", "71", "74"]


@pytest.mark.parametrize("name", ["sre04_key-v2.txt", "sre05-key-v7b.txt"])
def test_short_key_line_is_rejected(spkmi, corpus, name):
    write_lines(corpus / "keys" / name, ["a b c d e"])
    assert re.search(rf"{name}, line 1.* got 5", spkmi.expect_error("prepare_sre", *get_arguments(corpus)))


def test_complete_key_makes_speaker_list_optional(spkmi, corpus):
    (corpus / "keys/speaker_list").unlink()
    write_lines(corpus / "keys/sre04_key-v2.txt", ["aaab ENG c1 B 1s 70 m", "aaad ENG c2 B 1s 73 m"])
    spkmi("prepare_sre", *get_arguments(corpus))
    assert read_background_segments(corpus / "data") == {"70": {"aaaa", "aaab", "aaac"}, "73": {"aaad"}}


def test_synthetic_corpus_has_irregularities_of_nist_lists(spkmi, sre_corpus, tmp_path):
    training_segments = {
        row[1].removesuffix(".sph") for path in sre_corpus.glob("sre04/**/*.trn") for row in read_fields(path)
    }
    assert len(training_segments) > 8
    assert not training_segments & {row[0] for row in read_fields(sre_corpus / "keys/sre04_key-v2.txt")}
    directories = [sre_corpus / name for name in ("sre04", "sre05_train", "sre05_test", "keys")]
    summary = spkmi("prepare_sre", "--gender", "both", *directories, tmp_path)
    assert [len(sides) for sides in read_background_segments(tmp_path).values()] == [2] * 8
    assert "12 models, 24 target and 120 impostor trials; dropped 0 unkeyed and 19 in the errata" in summary
    assert "8 models" in spkmi.warnings


def test_nist_lists_give_expected_counts(spkmi, shared, tmp_path):
    run_checked(sys.executable, shared / "tools/real_sre_lists.py", tmp_path)
    (tmp_path / "errata").rename(tmp_path / "keys/errata")
    directories = [tmp_path / name for name in ("LDC2006S44", "LDC2011S01", "LDC2011S04", "keys", "data")]
    assert "263 models, 1231 target and 12317 impostor" in spkmi("prepare_sre", *directories)
    assert "models" not in spkmi.warnings
    truth, speakers = dict(read_fields(tmp_path / "truth_people")), read_background_segments(tmp_path / "data")
    assert len(speakers) == 124
    assert all(truth[segment] == speaker for speaker, segments in speakers.items() for segment in segments)
