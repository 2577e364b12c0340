"""The properties of each step that `Output` uses: its revision, and the file format of its named output."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

# A step's revision is 1 unless it is listed here.
# Increment it when a code change alters its results. Its earlier outputs are then recomputed.
REVISIONS = {
    "align_phones": 2,
    "fit_projection": 2,
    "import_feats": 3,
    "make_feats": 2,
    "measure_information": 2,
    "package_system": 2,
    "prepare_folder": 3,
    "rank_features": 3,
    "report_selection": 2,
    "sample_frames": 2,
    "search_ratio": 2,
    "split_speakers": 3,
    "train_ubm": 2,
}

# These steps list a corpus's audio without decoding it, so checksums of the audio would dominate their run time.
LISTING_STEPS = frozenset({"prepare_folder", "prepare_librispeech", "prepare_sre", "prepare_timit", "split_speakers"})

Rows = Iterator[list[bytes]]


def get_revision(step: str) -> int:
    return REVISIONS.get(step, 1)


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _is_score_file(rows: Rows) -> bool:
    """Return whether `rows` are scores. A trial key with numeric labels or ids has the same form, but only integers."""
    has_fraction = has_id = False
    for fields in rows:
        if len(fields) != 3 or not _is_number(fields[2]):
            return False
        has_fraction = has_fraction or not float(fields[2]).is_integer()
        has_id = has_id or fields[1].isdigit() or not _is_number(fields[1])
    return has_fraction and has_id


def _is_det_curve(rows: Rows) -> bool:
    return next(rows, None) == [b"threshold", b"miss", b"false_alarm"]


def _is_submission(rows: Rows) -> bool:
    return all(len(fields) == 9 and fields[7].lower() in (b"t", b"f") and _is_number(fields[8]) for fields in rows)


class FileFormat(NamedTuple):
    description: str
    matches_rows: Callable[[Rows], bool]

    def matches_file(self, path: Path) -> bool:
        """Return whether the file `path` has this format. An empty file, as from mktemp, matches any format."""
        with path.open("rb") as stream:
            return not stream.peek(1) or self.matches_rows(filter(None, map(bytes.split, stream)))


_SCORE_FILE = FileFormat("a score file", _is_score_file)
NAMED_OUTPUT_FORMATS = {
    "score_trials": _SCORE_FILE,
    "normalize_scores": _SCORE_FILE,
    "calibrate_scores": _SCORE_FILE,
    "compute_metrics": FileFormat("a DET curve", _is_det_curve),
    "write_nist_submission": FileFormat("a submission", _is_submission),
}
