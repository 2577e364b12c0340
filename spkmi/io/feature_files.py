"""Files of features from other programs: NumPy arrays, HTK files and text tables. The content determines the format."""

import struct
from collections.abc import Collection
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.io.directory_tree import walk_files
from spkmi.io.feature_tables import FeatureTable, RowLabels, convert_to_float32, read_feature_table

FEATURE_FILE_SUFFIXES = (".npy", ".csv", ".tsv")
# A directory with the suffixes above may also have transcripts, notes or the same features in these formats.
FALLBACK_SUFFIXES = ((".arff", ".htk", ".mfc", ".mfcc", ".plp", ".table"), (".txt",))
# The frame count, the frame shift in units of 100 ns, the bytes per frame and the parameter kind.
_HTK_HEADER = struct.Struct(">IIHH")
_HTK_COMPRESSED, _HTK_CHECKSUM, _HTK_BASE_KIND = 0o2000, 0o10000, 0o77


def list_feature_files(source: Path, excluded: Path | None = None) -> list[Path]:
    """List the feature files other than `excluded` below the directory `source`, or `source` if it is a file."""
    if source.is_file():
        return [source]
    files = [path for path in walk_files(source) if not (excluded and path.resolve() == excluded.resolve())]
    for suffixes in (FEATURE_FILE_SUFFIXES, *FALLBACK_SUFFIXES):
        if paths := [path for path in files if path.suffix.lower() in suffixes]:
            return paths
    listed = ", ".join(sum(FALLBACK_SUFFIXES, FEATURE_FILE_SUFFIXES))
    raise InputError(f"{source} has no {listed} files. Check the path, or pass a Kaldi read specifier.")


def _make_unnamed_table(values: Floats, frame_shift: float | None = None) -> FeatureTable:
    return FeatureTable((), values, {}, {RowLabels(): slice(None)}, frame_shift)


def _read_array(path: Path) -> FeatureTable:
    try:
        array = np.load(path, mmap_mode="r")
    except ValueError, EOFError:
        raise InputError(f"{path} is truncated or is not a numeric array. Save it again with numpy.save.") from None
    while getattr(array, "ndim", 0) > 2 and len(array) == 1:
        array = array[0]  # a batch of size 1
    if getattr(array, "ndim", 0) not in (1, 2) or array.dtype.kind not in "fiub":
        actual = f"{array.dtype} of shape {array.shape}" if isinstance(array, np.ndarray) else "an archive"
        raise InputError(f"{path}: expected a numeric matrix or vector, got {actual}. Save it as frames × columns.")
    return _make_unnamed_table(convert_to_float32(np.atleast_2d(np.asarray(array))))


def _read_htk(path: Path) -> FeatureTable | None:
    """Read `path` if its size is the one that an HTK header at its start implies, and else return None."""
    with path.open("rb") as stream:
        frame_count, period, frame_size, kind = _HTK_HEADER.unpack(stream.read(_HTK_HEADER.size).ljust(12, b"\xff"))
        size = _HTK_HEADER.size + frame_count * frame_size + (2 if kind & _HTK_CHECKSUM else 0)
        if size != path.stat().st_size:
            return None
        if kind & _HTK_COMPRESSED or not kind & _HTK_BASE_KIND or frame_size % 4:
            raise InputError(f"{path} is an HTK file of 16-bit values. Save its features with SAVECOMPRESSED = F.")
        values = np.fromfile(stream, ">f4", frame_count * frame_size // 4).reshape(frame_count, frame_size // 4)
    return _make_unnamed_table(convert_to_float32(values), period / 1e7)


def read_feature_file(
    path: Path, decimal_mark: str = "", keep_columns: Collection[str] = (), drop_columns: Collection[str] = ()
) -> FeatureTable:
    """Read `path`. The other parameters are those of `read_feature_table`."""
    if path.suffix.lower() == ".npy":
        return _read_array(path)
    if htk_table := _read_htk(path):
        return htk_table
    table = read_feature_table(path, decimal_mark, keep_columns, drop_columns)
    # pandas writes an array with numbered columns and, by default, a row index without a name.
    numbers = list(filter(None, table.names))
    if numbers and numbers == list(map(str, range(len(numbers)))) and len(table.recordings) == 1:
        return table._replace(names=(), values=table.values[:, -len(numbers) :])
    return table
