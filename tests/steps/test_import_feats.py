"""import_feats on other programs' files."""

import struct
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from support import read_fields, read_scp, write_lines

from spkmi import read_features
from spkmi.storage.features import Features

FRAMES = [[120.5, 700.0], [121.0, 710.0]]
TABLES = {
    "openSMILE": ["name;frameTime;F0;F1(Hz)", "'unknown';0.000000;1.205e+02;700", "'unknown';0.010000;121;710"],
    "openSMILE for Python": [
        "file,start,end,F0,F1(Hz)",
        '"a, b.wav",0 days 00:00:00,0 days 00:00:00.020000,120.5,700.0',
        '"a, b.wav",0 days 00:00:00.010000,0 days 00:00:00.030000,121.0,710.0',
    ],
    "Praat": ["frame\ttime(s)\tF0\tF1(Hz)", "1\t0.01\t120.5\t700", "2\t0.02\t121\t710"],
    "Praat's listing": ["Time_s   F0   F1(Hz)", "0.01   120.5   700", "0.02   121   710"],
    "pandas": [",F0,F1(Hz)", "0,120.5,700.0", "1,121.0,710.0", ""],
    "spreadsheet": ["\ufeffF0;F1(Hz)\r", "120,5;700\r", "121;710\r"],
    "title": ["Pitch and formants,,", "", "Time (ms),F0,F1(Hz)", "0,120.5,700", "10,121,710"],
    "Praat's TableOfReal": ["rowLabel\tF0\tF1(Hz)", "?\t120.5\t700", "?\t121\t710"],
    "labels": ["speaker_id,phone,F0,F1(Hz),", "7,aa,120.5,700,", "7,m,121,710,"],
    "sorted by another column": ["time,F0,F1(Hz)", "0.02,121,710", "0.01,120.5,700"],
    "ARFF": [
        "@relation features",
        *(f"@attribute {name}" for name in ("name string", "F0 numeric", "'F1(Hz)' numeric", "class numeric")),
        "@data",
        "'a, b',1.205e+02,700,?",
        "'a, b',121,710,?",
    ],
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_array(name, array):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    np.save(name, array)


def read_imported_features():
    return {key: matrix.tolist() for key, matrix in read_scp(Path("out/feats.scp")).items()}


@pytest.mark.parametrize("lines", TABLES.values(), ids=TABLES)
def test_import_feats_reads_table_format(spkmi, lines):
    write_lines(Path("in/ann/day 1/a.csv"), lines)
    write_lines(Path("in/ann/day 2/b.csv"), ["F1(Hz),F0", "700,120.5", "710,121"])
    spkmi("import_feats", "in", "out")
    assert read_imported_features() == {"ann-day_1-a": FRAMES, "ann-day_2-b": FRAMES}
    assert Features.open(Path("out")).spec.names == ("F0", "F1(Hz)")
    assert read_fields(Path("out/feature_names")) == [["F0"], ["F1(Hz)"]]
    assert [row[1] for row in read_fields(Path("out/utt2session"))] == ["ann-day_1", "ann-day_2"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["120.5,700", "121,710"], "no header"),
        (["F0,F1(Hz)", "120.5,700", "121"], "row 3"),
        (["F0,F1(Hz)", "120.5,700,1"], "row 2"),
        (["F0,F1(Hz)", "120.5,high"], "'high'"),
        (["F0,F2(Hz)", "120.5,700"], "F2(Hz)"),
        (["F0,F1(Hz)", "120.5,700", "121,high"], "row 3"),
        (["name;F0;F1(Hz)", "'a';1;2", "'b';3;4", "'a';5;6"], "--drop-columns"),
        (["time,F0,F1(Hz)", "0,1,2", "0.01,3,4", "0,1,2"], "0 twice"),
        (["F0,F1(Hz)", "#DIV/0!,700", "121,710"], "#DIV/0!"),
        (["F0;F1(Hz)", "120;1,392", "121;988"], "--decimal-mark"),
        (["F0,F1(Hz)", "120.5,700", "121,1e300"], "1e+15"),
        (['File type = "ooTextFile"', 'Object class = "Pitch 1"'], "Praat"),
        ([], "empty"),
    ],
)
def test_import_feats_rejects_or_skips_invalid_table(spkmi, lines, cause):
    write_lines(Path("in/ann/a.csv"), TABLES["pandas"])
    write_lines(Path("in/bob/b.csv"), lines)
    message = spkmi.expect_error("import_feats", "in", "out")
    assert cause in message and "b.csv" in message
    spkmi("import_feats", "--skip-bad", "true", "in", "out")
    assert read_fields(Path("out/no_speech")) == [["bob-b", "bob"]]


@pytest.mark.parametrize("transform", [np.array, np.transpose, lambda frames: np.float16([frames])])
def test_import_feats_matches_arrays_to_data_directory(spkmi, transform):
    longer = [*FRAMES, [1.0, 2.0]]
    save_array("in/first.wav.npy", transform(FRAMES))
    save_array("in/bob/x/1.npy", transform(longer))
    write_lines(Path("data/utt2spk"), ["first ann", "bob-x-1 bob"])
    write_lines(Path("data/feature_names"), ["F0 source", "F1 vocal tract"])
    spkmi("import_feats", "in", "data", "out")
    assert read_imported_features() == {"first": FRAMES, "bob-x-1": longer}
    spkmi("select_feats", "--columns", 1, "out", "second")
    spec = Features.open(Path("second")).spec
    assert (spec.names, spec.groups) == (("F1",), ("vocal tract",))


def test_import_feats_rejects_wrong_feature_name_count(spkmi):
    save_array("in/ann/a.npy", FRAMES)
    write_lines(Path("in/feature_names"), ["F0"])
    assert "in/feature_names" in spkmi.expect_error("import_feats", "in", "out")


def test_import_feats_names_utterance_without_file(spkmi):
    save_array("in/first.npy", FRAMES)
    write_lines(Path("data/utt2spk"), ["first ann", "second ann"])
    assert "second" in spkmi.expect_error("import_feats", "in", "data", "out")


def test_import_feats_requires_data_for_specifier(spkmi):
    assert "<data>" in spkmi.expect_error("import_feats", "scp:x.scp", "out")


def test_import_feats_rejects_pickle(spkmi):
    save_array("in/ann/a.npy", np.array([{}]))
    assert "numpy.save" in spkmi.expect_error("import_feats", "in", "out")


@pytest.mark.parametrize("specifier", ["scp:x.scp", "ark:x.ark", "ark:cat x.ark |", "scp:cat x.scp |"])
def test_import_feats_stores_vectors_as_fingerprinted_rows(spkmi, rng, specifier):
    vectors = dict(zip(("a-0", "a-1", "b-0", "b-1"), np.float32(rng.normal(size=(4, 8))), strict=True))
    vectors["b-2"] = vectors["b-0"]
    kaldiio.save_ark("x.ark", vectors, scp="x.scp")
    write_lines(Path("data/utt2spk"), (f"{key} {key[0]}" for key in vectors))
    spkmi("import_feats", specifier, "data", "out")
    assert read_imported_features() == {key: [vector.tolist()] for key, vector in vectors.items()}
    spkmi("subset_data", "--utterances", write_lines(Path("first"), ["a-0", "b-0"]), "--rest", "test", "out", "enroll")
    message = spkmi.expect_error("make_trials", "enroll", "test", "trials")
    assert "b-2" in message and "b-0" in message


def test_import_feats_clips_vector_outlier_to_column_range(spkmi, rng):
    vectors = np.float32(rng.normal(size=(40, 3)) * [1, 1000, 0])
    vectors[3, 2] = 1  # a rare flag
    for index, vector in enumerate(vectors):
        save_array(f"in/s/{index:02}.npy", [-9999, *vector[1:]] if index == 7 else vector)
    spkmi("import_feats", "in", "out")
    assert "1 values" in spkmi.warnings
    vectors[7, 0] = np.delete(vectors[:, 0], 7).min()
    assert list(read_imported_features().values()) == vectors[:, None].tolist()


def write_table(path, columns):
    """Write the arrays in `columns`, by name, as a CSV file in which NaN is Praat's --undefined--."""
    rows = (",".join(map(str, row)).replace("nan", "--undefined--") for row in zip(*columns.values(), strict=True))
    write_lines(Path(path), [",".join(columns), *rows])


@pytest.mark.parametrize("notation", ["({})", "{}-", "{}%", "{} dB", "{}D+01"])
def test_import_feats_rejects_column_of_unsupported_numbers(spkmi, notation):
    rows = [f"{120 + index % 2},{notation.format(4.2 + index)},2020-01-0{index},{index}a" for index in range(4)]
    write_lines(Path("in/ann/a.csv"), ["F0,Level,Date,Room", *rows])
    message = spkmi.expect_error("import_feats", "in", "out")
    assert all(term in message for term in ("row 2", "Level", notation.format(4.2), "--drop-columns"))
    spkmi("import_feats", "--drop-columns", "Level", "in", "out")
    assert read_features("out").names == ("F0",)


def test_import_feats_omits_non_features_by_their_values(spkmi, rng):
    for speaker in (3, 8):
        index = np.arange(30)
        metadata = {"Zeit": index * 0.02, "Nr": index, "Fenster": [0.025] * 30, "Person": [speaker] * 30}
        features = {"F0": rng.normal(size=30), "voiced": index // 4 % 2}
        write_table(f"in/s{speaker}/a.csv", {**metadata, "Wort": index // 10, **features})
    summary = spkmi("import_feats", "in", "out")
    assert read_features("out").names == ("F0", "voiced")
    assert all(name in summary and name in spkmi.warnings for name in (*metadata, "Wort"))
    assert read_fields(Path("out/frame_shift")) == [["0.02"]]
    spkmi("import_feats", "--keep-columns", "Wort", "--drop-columns", "voiced", "in", "out")
    assert read_features("out").names == ("Wort", "F0")
    assert "Wrot" in spkmi.expect_error("import_feats", "--keep-columns", "Wrot", "in", "out")


@pytest.mark.parametrize(
    ("name", "shift", "first_index", "expected_shift"),
    [("time(s)", 0.00625, 4, 0.00625), ("t_ms", 20, 0, 0.02), ("frame", 1, 0, 0.01)],
)
def test_import_feats_restores_omitted_frames(spkmi, rng, name, shift, first_index, expected_shift):
    indices, values = np.delete(np.arange(200), range(50, 90)), np.float32(rng.normal(size=160))
    write_table("in/ann/a.csv", {name: np.round((first_index + indices) * shift, 3), "F0": values})
    spkmi("import_feats", "in", "out")
    expected = np.full(200, np.nan)
    expected[indices] = values
    np.testing.assert_array_equal(read_features("out").frames["ann-a"][:, 0], expected)
    assert Features.open(Path("out")).frame_shift_seconds == pytest.approx(expected_shift, rel=1e-3)


def test_import_feats_marks_irregular_times(spkmi, rng):
    write_table("in/ann/a.csv", {"time": rng.uniform(0.05, 0.3, 20).cumsum(), "F1": rng.normal(size=20)})
    spkmi("import_feats", "in", "out")
    features = Features.open(Path("out"))
    assert features.frame_count == 20 and not features.spec.has_every_frame


def test_import_feats_reads_frame_shift_file(spkmi):
    save_array("in/ann/a.npy", FRAMES)
    write_lines(Path("in/frame_shift"), [0.02])
    spkmi("import_feats", "in", "out")
    assert Features.open(Path("out")).frame_shift_seconds == 0.02


def test_import_feats_reads_htk_under_any_suffix(spkmi):
    content = struct.pack(">iihh", 2, 50_000, 8, 9) + np.array(FRAMES, ">f4").tobytes()
    write_lines(Path("in/ann/a.csv"), []).write_bytes(content)
    spkmi("import_feats", "in", "out")
    assert read_imported_features() == {"ann-a": FRAMES}
    assert read_fields(Path("out/frame_shift")) == [["0.005"]]


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        (["a,b", '0.5,"1,392"', "1,988"], [], [[0.5, 1392], [1, 988]]),
        (["a;b", "0,5;1.392", "−1;1 988,5"], [], [[0.5, 1392], [-1, 1988.5]]),
        (["a;b", "0,5;1,375", "1;988"], [], [[0.5, 1.375], [1, 988]]),
        (["a;b", "2;1,375", "1;988"], ["--decimal-mark", "point"], [[2, 1375], [1, 988]]),
        (["a;b", "2;1,375", "1;988"], ["--decimal-mark", "comma"], [[2, 1.375], [1, 988]]),
    ],
)
def test_import_feats_reads_number_format(spkmi, lines, options, expected):
    write_lines(Path("in/ann/a.csv"), lines)
    spkmi("import_feats", *options, "in", "out")
    assert read_imported_features() == {"ann-a": expected}


@pytest.mark.parametrize("shape", [(13, 40), (24, 1), (32, 20)])
def test_import_feats_requires_orientation_of_ambiguous_arrays(spkmi, rng, shape):
    arrays = np.float32(rng.normal(size=(3, *shape)) + rng.normal(0, 5, (shape[0], 1)))
    for index, array in enumerate(arrays):
        save_array(f"in/ann/{index}.npy", array)
    assert "--transposed" in spkmi.expect_error("import_feats", "in", "out")
    spkmi("import_feats", "--transposed", "true", "in", "out")
    assert read_imported_features()["ann-0"] == arrays[0].T.tolist()
    spkmi("import_feats", "--transposed", "false", "in", "out")
    assert read_imported_features()["ann-0"] == arrays[0].tolist()


def test_import_feats_reads_fixed_length_arrays_as_frames(spkmi, rng):
    for index in range(3):
        save_array(f"in/ann/{index}.npy", rng.normal(size=(40, 13)) + np.arange(13))
    assert "13 features" in spkmi("import_feats", "in", "out")


def test_import_feats_rejects_too_many_columns(spkmi):
    save_array("in/ann/a.npy", np.zeros(70_000, np.float32))
    assert "65,536" in spkmi.expect_error("import_feats", "in", "out")
    assert not Path("out/feats.ark").exists()


@pytest.mark.parametrize("has_utt2spk", [False, True])
def test_import_feats_splits_table_of_recordings(spkmi, rng, has_utt2spk):
    labels, values = list(np.ndindex(4, 2, 3)), np.float32(rng.normal(size=24))
    files = [f"/corpus/s{speaker}/k{session}/u{index}.wav" for speaker, session, index in labels]
    columns = {"": range(24), "file": files, "end": ["0 days 00:00:03.2"] * 24, "pitch": values}
    write_table("in/all.csv", columns | {"age": [60 - 7 * (label[0] % 3) for label in labels]})
    names = [f"s{speaker}-k{session}-u{index}" for speaker, session, index in labels]
    if has_utt2spk:
        write_lines(Path("in/utt2spk"), (f"{name} x{name[1]}" for name in names))
    spkmi("import_feats", "in/all.csv", "out")
    assert read_imported_features() == {name: [[value]] for name, value in zip(names, values, strict=True)}
    assert read_features("out").speakers["s3-k1-u0"] == ("x3" if has_utt2spk else "s3")


def test_import_feats_takes_speakers_from_column(spkmi):
    write_lines(Path("in/all.csv"), ["file,speaker,F0", "a.wav,7,120", "b.wav,9,210"])
    spkmi("import_feats", "in", "out")
    assert read_features("out").speakers == {"7-a": "7", "9-b": "9"}
    write_lines(Path("in/all.csv"), ["file,speaker,F0", "a.wav,ann,120", "b.wav,ANN,210"])
    assert "'ANN'" in spkmi.expect_error("import_feats", "in", "out")


def test_import_feats_names_file_with_appended_vector(spkmi):
    for name, row_count in {"a": 1, "b": 2, "c": 1}.items():
        write_lines(Path(f"in/ann/{name}.csv"), ["pitch,jitter", *["120,0.1"] * row_count])
    assert "b.csv" in spkmi.expect_error("import_feats", "in", "out")


@pytest.mark.parametrize("is_one_table", [False, True])
def test_import_feats_takes_speakers_from_metadata(spkmi, is_one_table):
    write_lines(Path("in/labels.csv"), ["path,speaker,session", "a.wav,ann,1", "b.wav,bob,2"])
    if is_one_table:
        write_lines(Path("in/all.csv"), ["file,F0", "/clips/a.wav,120", "/clips/b.wav,210"])
    else:
        save_array("in/a.npy", [120])
        save_array("in/b.npy", [210])
    spkmi("import_feats", "--metadata", "in/labels.csv", "in", "out")
    data = read_features("out")
    assert {data.sessions[name]: frames.item() for name, frames in data.frames.items()} == {"ann-1": 120, "bob-2": 210}
