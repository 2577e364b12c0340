"""Kaldi's DiagGmm files, such as final.dubm. The binary and text formats are read, and the binary one is written."""

import io
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.gmm.model import DiagGmm
from spkmi.io.kaldi_archive import BINARY_MARKER, read_array, read_text_array, read_token, write_array

_OPENING_TOKENS = ("<DiagGMM>", "<DiagGMMBegin>")
_CLOSING_TOKENS = ("</DiagGMM>", "<DiagGMMEnd>")
_REQUIRED_FIELDS = ("<WEIGHTS>", "<MEANS_INVVARS>", "<INV_VARS>")
_FIELDS = ("<GCONSTS>", *_REQUIRED_FIELDS)


def _parse_fields(content: bytes) -> dict[str, Floats]:
    """Return the arrays in `content`, the bytes of a model file, by their tokens."""
    is_binary = content.startswith(BINARY_MARKER)
    stream = io.BytesIO(content.removeprefix(BINARY_MARKER))
    if read_token(stream) not in _OPENING_TOKENS:
        raise InputError("does not begin with <DiagGMM>")
    fields: dict[str, Floats] = {}
    while (token := read_token(stream)) in _FIELDS:
        if is_binary:
            # Arrays inside a model omit the marker that archive records begin with.
            remainder = BINARY_MARKER + stream.read()
            stream = io.BytesIO(remainder)
            with np.errstate(invalid="ignore"):
                fields[token] = read_array(stream, len(remainder)).astype(np.float64)
        else:
            fields[token] = read_text_array(stream)
    if token not in _CLOSING_TOKENS or not all(name in fields for name in _REQUIRED_FIELDS):
        raise InputError(f"is incomplete: expected {', '.join(_REQUIRED_FIELDS)} and </DiagGMM>")
    return fields


def _validate_parameters(weights: Floats, scaled_means: Floats, precisions: Floats) -> None:
    """Require finite `weights` (components) and `scaled_means` and `precisions` (components × dimensions)."""
    if precisions.ndim != 2 or scaled_means.shape != precisions.shape or weights.shape != precisions.shape[:1]:
        raise InputError(
            f"has inconsistent shapes: weights {weights.shape}, means {scaled_means.shape}, "
            f"variances {precisions.shape}"
        )
    is_finite = all(np.isfinite(array).all() for array in (weights, scaled_means, precisions))
    if not (is_finite and precisions.size and precisions.min() > 0 and weights.min() >= 0 and weights.sum() > 0):
        raise InputError("must have finite means, positive variances and non-negative weights with a positive sum")


def read_gmm(path: Path) -> DiagGmm:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path, or run train_ubm.")
    try:
        fields = _parse_fields(path.read_bytes())
        weights, scaled_means, precisions = (fields[name] for name in _REQUIRED_FIELDS)
        _validate_parameters(weights, scaled_means, precisions)
    except InputError as error:
        raise InputError(f"{path} {error}. Supply a complete diagonal GMM in Kaldi's format.") from None
    return DiagGmm(np.maximum(weights, 1e-30), scaled_means / precisions, 1 / precisions)


def write_gmm(path: Path, gmm: DiagGmm) -> None:
    arrays = (gmm.compute_log_constants(), gmm.weights, gmm.means / gmm.variances, 1 / gmm.variances)
    chunks = [BINARY_MARKER, f"{_OPENING_TOKENS[0]} ".encode()]
    for token, array in zip(_FIELDS, arrays, strict=True):
        record = io.BytesIO()
        write_array(record, array)
        chunks += [f"{token} ".encode(), record.getvalue().removeprefix(BINARY_MARKER)]
    path.write_bytes(b"".join([*chunks, f"{_CLOSING_TOKENS[0]} ".encode()]))
