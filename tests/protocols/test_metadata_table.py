"""A metadata table gives each file its labels, or an error. Names are compared in Unicode NFC."""

import unicodedata
from pathlib import Path

import pytest
import soundfile
from support import read_fields, read_lines, synthesize_speech, write_lines

from spkmi.errors import InputError
from spkmi.protocols.metadata_table import label_files
from spkmi.storage.data_directory import DataDir

ROOT = Path("/corpus")
PATHS = [ROOT / "clips/1.wav", ROOT / "clips/2.wav", ROOT / unicodedata.normalize("NFD", "clips/é.wav")]


def read_speakers(tmp_path, lines, paths=PATHS, *, skip_missing=False):
    files = label_files(write_lines(tmp_path / "table", lines), ROOT, paths, skip_missing=skip_missing)
    return [(file.path.name, file.speaker) for file in files.values()]


@pytest.mark.parametrize(
    "lines",
    [
        ["path,speaker", "clips/1.wav,Ann Lee", "clips/2.wav,007"],
        ["My corpus", "", "Speaker ID; File name;", "Ann Lee; 1.mp3;", ";;", "007; 2;"],
        ['""\t"path"\t"speaker"', '"1"\t"clips\\1.wav"\t"Ann Lee"', '"2"\t"/corpus/clips/2.wav"\t"007"'],
        ["path,speaker,note", '1.wav,Ann Lee,"a, b"', "path,speaker,note", "2.wav,007", "2.wav,007,"],
    ],
)
def test_table_forms_give_same_speakers(tmp_path, lines):
    assert read_speakers(tmp_path, lines) == [("2.wav", "007"), ("1.wav", "Ann_Lee")]


@pytest.mark.parametrize(
    ("lines", "pattern"),
    [
        (["1.wav,a", "2.wav,b"], "path and speaker"),
        (["path,speaker,speaker_id", "1.wav,a,b"], "line 1.* speaker"),
        (["path,speaker", "1.wav,a", "2.wav,NA"], "line 3.* speaker"),
        (["path,speaker,session", "1.wav,a,x", "2.wav,a,"], "line 3.* session"),
        (["path,speaker", "1.wav,Lee, Ann"], "line 2.* 3 cells"),
        (["path,speaker", "1.wav,a", "clips/1.wav,b"], "line 3"),
        (["path,speaker", "1.wav,Ann", "2.wav,ann"], "'Ann' and 'ann'"),
        (["path,speaker,session", "1.wav,a,07", "2.wav,a,7.0"], "'07' and '7.0'"),
        (["path,speaker", "1.wav,a", "3.wav,a"], "3.wav.*skip_bad"),
        (["path,speaker,note", '1.wav,a,"unclosed', "2.wav,b,"], "quotes"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, lines, pattern):
    with pytest.raises(InputError, match=pattern):
        read_speakers(tmp_path, lines)


def test_name_of_two_files_matches_neither(tmp_path):
    lines, paths = ["path,speaker", "1.wav,a", "2.wav,b"], [*PATHS, ROOT / "other/1.wav"]
    assert read_speakers(tmp_path, lines, paths, skip_missing=True) == [("2.wav", "b")]


def test_table_names_are_compared_in_nfc(tmp_path):
    lines = ["path,speaker", "é.wav,Zoë", unicodedata.normalize("NFD", "1.wav,Zoë")]
    assert read_speakers(tmp_path, lines) == [("1.wav", "Zoë"), (PATHS[2].name, "Zoë")]


def test_speaker_directories_and_ids_are_compared_in_nfc(spkmi, tmp_path):
    for take, form in enumerate(("NFC", "NFD")):
        (directory := tmp_path / "voices" / unicodedata.normalize(form, "Zoë")).mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / f"{take}.wav", synthesize_speech(0.2, take=take), 8000)
    spkmi("prepare_folder", tmp_path / "voices", tmp_path)
    assert read_fields(tmp_path / "spk2utt") == [["Zoë", "Zoë-0", "Zoë-1"]]
    write_lines(tmp_path / "utt2spk", [unicodedata.normalize("NFD", line) for line in read_lines(tmp_path / "utt2spk")])
    spkmi("make_feats", tmp_path, tmp_path / "features")
    assert read_fields(tmp_path / "features/spk2utt") == [["Zoë", "Zoë-0", "Zoë-1"]]


@pytest.mark.parametrize(("gender", "expected_genders"), [("female_feminine", {"a": "m", "b": "f"}), ("", {})])
def test_common_voice_table_gives_data_directory(spkmi, tmp_path, gender, expected_genders):
    (tmp_path / "cv/clips").mkdir(parents=True)
    for take in range(4):
        soundfile.write(tmp_path / f"cv/clips/cv_{take}.mp3", synthesize_speech(0.2, take=take), 8000)
    lines = [
        "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccents",
        'a\tcv_0.mp3\t"Stop, he said.\t2\t0\tforties\tmale_masculine\tScottish English',
        "a\tcv_1.mp3\tGo.\t2\t0\t\t\t",
        f'b\tcv_2.mp3\tSay "no"\t2\t0\t\t{gender}\t',
    ]
    spkmi("prepare_folder", "--metadata", write_lines(tmp_path / "cv/validated.tsv", lines), tmp_path / "cv", tmp_path)
    assert read_fields(tmp_path / "spk2utt") == [["a", "a-clips-cv_0", "a-clips-cv_1"], ["b", "b-clips-cv_2"]]
    assert DataDir.open(tmp_path).read_genders() == expected_genders
    assert ("spk2gender" in spkmi.warnings) == (not expected_genders)
    assert read_fields(tmp_path / "utt2groups")[0][1:3] == ["accents=Scottish_English", "age=forties"]
    assert read_lines(tmp_path / "text")[0] == 'a-clips-cv_0 "Stop, he said.'


def test_equal_session_names_of_two_speakers_are_distinct(tmp_path):
    table = write_lines(tmp_path / "table", ["path,speaker,session", "1.wav,a,day 1", "2.wav,b,day 1"])
    files = label_files(table, ROOT, PATHS, skip_missing=False)
    assert [file.session for file in files.values()] == ["a-day_1", "b-day_1"]
