import os
import time

import kaldiio
import numpy as np
import pytest
from support import read_lines, read_scp, write_feature_directory, write_lines

from spkmi.errors import InputError
from spkmi.io import kaldi_scp
from spkmi.io.kaldi_archive import index_archive
from spkmi.io.text_tables import read_keyed_table

SAVE_OPTIONS = [{}, {"text": True}, {"compression_method": 2}, {"compression_method": 3}]


def load_location(directory, location):
    (array,) = kaldi_scp.load_arrays(kaldi_scp.scan_entries({"u": location}, write_lines(directory / "test.scp", [])))
    return array


def write_record(directory, matrix, **save_options):
    """Write `matrix` as the only record of an archive in `directory`, and return its location."""
    return read_keyed_table(write_feature_directory(directory, {"u": matrix}, **save_options) / "feats.scp")["u"]


def make_training_command(data):
    return "train_ubm", "--num-gauss", 2, data, data / "ubm"


@pytest.mark.parametrize("save_options", SAVE_OPTIONS)
def test_range_includes_both_bounds(tmp_path, rng, save_options):
    location = write_record(tmp_path, rng.normal(size=(20, 5)), **save_options)
    matrix = kaldiio.load_mat(location)
    cases = {"[2:4]": matrix[2:5], "[2:4,1:3]": matrix[2:5, 1:4], "[:,4:4]": matrix[:, 4:], "[15:21]": matrix[15:]}
    for range_text, expected in cases.items():
        np.testing.assert_allclose(load_location(tmp_path, location + range_text), expected, atol=1e-6)


@pytest.mark.parametrize("save_options", SAVE_OPTIONS)
def test_range_outside_matrix_is_rejected(tmp_path, rng, save_options):
    location = write_record(tmp_path, rng.normal(size=(20, 5)), **save_options)
    for range_text, bounds in {"[15:40]": "15:40", "[4:2]": "4:2", "[0:1,3:5]": "3:5", "[20:21]": "20:21"}.items():
        with pytest.raises(InputError, match=f"range {bounds}"):
            load_location(tmp_path, location + range_text)


@pytest.mark.parametrize("template", ["{}", "cat {} |"])
def test_location_without_offset_is_read(tmp_path, template):
    kaldiio.save_mat(str(tmp_path / "matrix"), np.eye(3))
    np.testing.assert_array_equal(load_location(tmp_path, template.format(tmp_path / "matrix")), np.eye(3))


def test_split_long_entries_preserves_rows(tmp_path, rng):
    frames = rng.normal(size=(1000, 3)).astype(np.float32)
    entries = kaldi_scp.scan_entries({"u": write_record(tmp_path, frames) + "[7:993]"}, tmp_path / "feats.scp")
    segments = kaldi_scp.split_long_entries(entries, 64)
    assert len(segments) == 16
    np.testing.assert_array_equal(np.concatenate(list(kaldi_scp.load_arrays(segments))), frames[7:994])


@pytest.mark.parametrize("column_range", ["", ",1:3"])
def test_load_concatenated_preserves_order_across_record_types(tmp_path, rng, column_range):
    table = {}
    for index, save_options in enumerate([*SAVE_OPTIONS, {}]):
        location = write_record(tmp_path / str(index), rng.normal(size=(20, 5)), **save_options)
        table[f"u{index}"] = f"{location}[{index}:19{column_range}]"
    entries = kaldi_scp.scan_entries(table, write_lines(tmp_path / "test.scp", []))
    np.testing.assert_array_equal(
        kaldi_scp.load_concatenated(entries), np.concatenate(list(kaldi_scp.load_arrays(entries)))
    )


def test_truncated_archive_error_names_every_lost_utterance(spkmi, voices):
    archive = voices / "enroll/raw.ark"
    archive.write_bytes(archive.read_bytes()[:-8000])
    message = spkmi.expect_error(*make_training_command(voices / "enroll"))
    assert [index for index in range(6) if f"s{index}-enroll0" in message] == [4, 5]


@pytest.mark.parametrize("change", ["sizes", "order", "keys"])
def test_archive_rewritten_after_script_is_rejected(spkmi, voices, change):
    matrices = read_scp(voices / "enroll/feats.scp")
    changed_matrices = {
        "sizes": {key: frames[1:] for key, frames in matrices.items()},
        "order": dict(reversed(matrices.items())),
        "keys": {key.replace("s", "t", 1): frames for key, frames in matrices.items()},
    }[change]
    time.sleep(0.02)  # longer than the resolution of file timestamps
    kaldiio.save_ark(str(voices / "enroll/raw.ark"), changed_matrices)
    assert "truncated or rewritten" in spkmi.expect_error(*make_training_command(voices / "enroll"))


def test_renamed_utterances_are_read(spkmi, voices):
    for name in ("feats.scp", "utt2spk"):
        lines = read_lines(voices / "enroll" / name)
        write_lines(
            voices / "enroll" / name, [*lines, *(f"t{line[1:]}" for line in lines), *(f"x-{line}" for line in lines)]
        )
    assert "5400 frames" in spkmi(*make_training_command(voices / "enroll"))


def write_archive(directory, keys, row_counts, **save_options):
    """Write a matrix of each of `row_counts`, filled with its index, under `keys`. Return the script file's table."""
    matrices = {key: np.full((row_counts[index], 2), index, np.float32) for index, key in enumerate(keys)}
    directory.mkdir(exist_ok=True)
    kaldiio.save_ark(str(directory / "raw.ark"), matrices, scp=str(directory / "feats.scp"), **save_options)
    return read_keyed_table(directory / "feats.scp")


def scan_with_script_age(directory, table, age_seconds):
    """Scan `table` as a script file that is `age_seconds` older than the present time."""
    os.utime(directory / "feats.scp", (time.time() - age_seconds,) * 2)
    return kaldi_scp.scan_entries(table, directory / "feats.scp")


@pytest.mark.parametrize("save_options", SAVE_OPTIONS[:3])
@pytest.mark.parametrize(
    ("new_key", "row_counts"),
    [("s-u{}-reverb", [9] * 3), ("sp0.9-s-u{}", [9] * 3), ("anonymous{}", [9] * 3), ("t-x{}", [9, 10, 11])],
)
def test_renamed_script_is_valid_when_archive_is_newer(tmp_path, new_key, row_counts, save_options):
    table = write_archive(tmp_path, ["s-u0", "s-u1", "s-u2"], row_counts, **save_options)
    renamed = {new_key.format(index): location for index, location in enumerate(table.values())}
    entries = scan_with_script_age(tmp_path, renamed, 60)
    assert [round(array.mean()) for array in kaldi_scp.load_arrays(entries)] == [0, 1, 2]


def test_renamed_copy_is_valid_beside_original_key_of_other_archive(tmp_path):
    table = write_archive(tmp_path / "clean", ["s-u0"], [9])
    table["s-u0-reverb"] = write_archive(tmp_path, ["s-u0"], [9])["s-u0"]
    assert len(scan_with_script_age(tmp_path, table, 60)) == 2


@pytest.mark.parametrize("save_options", SAVE_OPTIONS[:2])
@pytest.mark.parametrize(
    ("keys", "row_counts"),
    [(["s-u1", "s-u0"], [9, 9]), (["s-u0", "s-u1"], [12, 9]), (["s-u0"], [9]), (["long0", "long1"], [9, 9])],
)
def test_rewritten_archive_is_rejected_when_script_is_newer(tmp_path, keys, row_counts, save_options):
    table = write_archive(tmp_path, ["s-u0", "s-u1"], [9, 9], **save_options)
    write_archive(tmp_path, keys, row_counts, **save_options)
    with pytest.raises(InputError, match=r"utterance s-u1: .* rewritten"):
        scan_with_script_age(tmp_path, {"s-u1": table["s-u1"]}, -60)


def test_nfd_archive_keys_match_nfc_ids(tmp_path):
    table = write_archive(tmp_path, ["Zoe\u0308-0", "Zoe\u0308-1"], [9, 9])
    assert [entry.key for entry in scan_with_script_age(tmp_path, table, 60)] == ["Zo\xeb-0", "Zo\xeb-1"]
    assert list(index_archive(tmp_path / "raw.ark", "raw.ark")) == list(table)


def test_reordered_archive_is_rejected_under_renamed_script(tmp_path):
    table = write_archive(tmp_path, ["s-u0", "s-u1"], [9, 9])
    write_archive(tmp_path, ["s-u1", "s-u0"], [9, 9])
    with pytest.raises(InputError, match=r"s-u0-reverb: .* key s-u1"):
        scan_with_script_age(tmp_path, {f"{key}-reverb": location for key, location in table.items()}, 60)
