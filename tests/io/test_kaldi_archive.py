import io
import pickle
import struct

import kaldiio
import numpy as np
import pytest
from support import write_lines

from spkmi.errors import InputError
from spkmi.io import kaldi_scp
from spkmi.io.kaldi_archive import append_record, read_archive, write_array
from spkmi.io.spool import Spool
from spkmi.io.text_tables import read_keyed_table, write_rows


def draw_key(rng):
    return "".join(rng.choice(list("abZ019-_.:é字$'["), rng.integers(1, 9)))


@pytest.mark.parametrize("seed", range(20))
def test_archive_round_trips(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shapes = [rng.integers(1, 9, rng.integers(1, 3)) for _ in range(6)]
    expected = {draw_key(rng): rng.normal(0, 10.0 ** rng.integers(-9, 9), shape).astype("f4") for shape in shapes}
    path = tmp_path / "a b.ark"
    with path.open("wb") as stream:
        table = {key: f"{path}:{append_record(stream, key, array)}" for key, array in expected.items()}
    entries = kaldi_scp.scan_entries(table, write_lines(tmp_path / "test.scp", []))
    indexed_records = zip(table, kaldi_scp.load_arrays(entries), strict=True)
    for records in (read_archive(path), indexed_records, kaldiio.load_ark(str(path))):
        np.testing.assert_equal(dict(records), expected)


@pytest.mark.parametrize("seed", range(20))
def test_keys_round_trip_through_table_in_byte_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = {draw_key(rng): f"{draw_key(rng)}  {draw_key(rng)}" for _ in range(20)}
    write_rows(tmp_path / "table", table.items())
    assert read_keyed_table(tmp_path / "table") == table
    assert list(read_keyed_table(tmp_path / "table")) == sorted(table, key=str.encode)


@pytest.mark.parametrize("compress", [False, True])
def test_write_array_gives_same_bytes_for_spool_in_blocks(monkeypatch, compress):
    matrix = np.random.default_rng(0).normal(size=(100, 3)).astype("f4")
    expected, actual = io.BytesIO(), io.BytesIO()
    write_array(expected, matrix, compress=compress)
    monkeypatch.setattr("spkmi.io.kaldi_archive._ROWS_PER_BLOCK", 7)
    write_array(actual, Spool([matrix]), compress=compress)
    assert actual.getvalue() == expected.getvalue()


def test_read_archive_parses_text_that_kaldiio_misreads(tmp_path):
    (tmp_path / "t.ark").write_bytes(b"a  [ 0 0.5 ]\r\nb\t[ 1e-05 1 ]\r\nc  [\r\n 1 2\r\n 3 4 ]\r\nd 1 0 1")
    actual = {key: array.tolist() for key, array in read_archive(tmp_path / "t.ark")}
    assert actual == {"a": [0, 0.5], "b": [1e-5, 1], "c": [[1, 2], [3, 4]], "d": [1, 0, 1]}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(2,), (2, 3)])
def test_read_archive_rejects_corrupt_size_byte(tmp_path, dtype, shape):
    kaldiio.save_ark(stream := io.BytesIO(), {"u": np.ones(shape, dtype)})
    (tmp_path / "a.ark").write_bytes(stream.getvalue().replace(b" \4", b" \5"))
    with pytest.raises(InputError, match="'u' has a corrupt header"):
        list(read_archive(tmp_path / "a.ark"))


def test_read_archive_reads_empty_compressed_matrix(tmp_path):
    (tmp_path / "a.ark").write_bytes(b"u \0BCM " + bytes(16) + b"v [ 1 ]")
    assert {key: array.size for key, array in read_archive(tmp_path / "a.ark")} == {"u": 0, "v": 1}


class TouchOnUnpickle:
    """An object that creates the file `path` if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("record_type", ["pickle", "oversized"])
def test_unsafe_record_is_rejected_without_loading(spkmi, tmp_path, record_type):
    records = {
        "pickle": b"PKL" + pickle.dumps(TouchOnUnpickle(tmp_path / "loaded")),
        "oversized": b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 60_000),
    }
    (tmp_path / "a.ark").write_bytes(b"u " + records[record_type])
    write_lines(tmp_path / "utt2spk", ["u s"])
    write_lines(tmp_path / "feats.scp", [f"u {tmp_path}/a.ark:2"])
    assert "utterance u" in spkmi.expect_error("train_ubm", tmp_path, tmp_path / "ubm")
    assert "'u'" in spkmi.expect_error("import_feats", f"ark:{tmp_path}/a.ark", tmp_path, tmp_path / "out")
    assert not (tmp_path / "loaded").exists()
