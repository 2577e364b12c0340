"""Model directories: a backend's parameters, the features that they expect, speaker models and NAP matrices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats
from spkmi.backend.interface import AnyBackend, BackendSettings
from spkmi.backend.registry import BACKENDS, LLR, get_backend_class
from spkmi.backend.supervectors import MapBackend
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureSpec, FeatureTransform
from spkmi.gmm.adaptation import MapOptions
from spkmi.gmm.model import DiagGmm
from spkmi.io.kaldi_archive import append_record, read_archive, read_matrix
from spkmi.io.kaldi_gmm import read_gmm
from spkmi.runtime.checksums import compute_checksum, has_checksum
from spkmi.runtime.output import Output
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

UBM = MapBackend.parameter_file
FEATURE_TRANSFORM = "features.json"
MEANS = "means.ark"  # the speaker models of any backend
NAP_MATRIX = "sessions.mat"
GMMS = "gmms.ark"
# The fingerprints of each file's training utterances, for leakage detection.
MEANS_FINGERPRINTS = "means.ark.speech"
NAP_FINGERPRINTS = "sessions.mat.speech"
GMMS_FINGERPRINTS = "gmms.ark.speech"


def write_transform(output: Output, transform: FeatureTransform) -> None:
    content = transform.to_json()
    content["space"] |= {"frame_choice": transform.spec.frame_choice, "groups": transform.spec.groups}
    write_versioned_json(output.stage(FEATURE_TRANSFORM), content)


def read_transform(directory: Path, dim: int) -> FeatureTransform:
    """Read the training features of the `dim`-dimensional models in `directory`. Kaldi does not record them."""
    path = directory / FEATURE_TRANSFORM
    if not path.is_file():
        return FeatureTransform(FeatureSpec.from_dim(dim))
    # `output_spec` is evaluated while parsing, so that an invalid column index is reported as a damaged file.
    transform, stored_dim = read_versioned_json(
        path, lambda content: (parsed := FeatureTransform.from_json(content), parsed.output_spec.dim)
    )
    if stored_dim != dim:
        raise InputError(f"{path}: expected the model's {dim} columns, got {stored_dim} columns. Remove the file.")
    return transform


def resolve_transform(
    training_transform: FeatureTransform, spec: FeatureSpec, models_directory: Path, data: Path
) -> FeatureTransform:
    """Return the transform from features of `spec`, in `data`, to the input of the models in `models_directory`.

    It is the identity if `training_transform` has been applied to the features already.
    """
    vad_conflict = spec.find_vad_conflict(training_transform.spec)
    conflict = spec.find_conflict(training_transform.spec) or vad_conflict
    if conflict is None:
        return FeatureTransform(spec, training_transform.columns, training_transform.projection)
    if spec.dim == training_transform.output_spec.dim:
        conflict = spec.find_conflict(training_transform.output_spec) or vad_conflict
    if conflict is None:
        return FeatureTransform(spec)
    raise InputError(
        f"the features of {data} must match those that {models_directory} was trained on ({conflict}). "
        "Extract both with the same options."
    )


def read_relevance(directory: Path) -> float:
    """Read the MAP relevance factor of the speaker models in `directory`, or the default if it has none."""
    if not (directory / MEANS).is_file():
        return MapOptions.relevance
    return read_versioned_json(directory / f"{MEANS}.json", lambda content: MapOptions(content["relevance"]).relevance)


def read_vectors(path: Path, vector_size: int) -> Floats:
    """Read the Kaldi matrix at `path`, which must have `vector_size` columns."""
    vectors = read_matrix(path)
    if vectors.shape[1] != vector_size:
        raise InputError(f"{path}: expected {vector_size} columns, got {vectors.shape[1]}. Create the file again.")
    return vectors.astype(np.float32, copy=False)


def get_backend_paths(directory: Path, method: str) -> list[Path]:
    """List the files in `directory` from which the backend `method` is loaded."""
    return [directory / get_backend_class(method).parameter_file, directory / FEATURE_TRANSFORM]


def detect_method(directory: Path) -> str:
    """Find the first backend whose parameter file is in `directory`. Backends that share one must enrol alike."""
    methods = (method for method, backend in BACKENDS.items() if (directory / backend.parameter_file).is_file())
    return next(methods, LLR)


@dataclass(frozen=True, eq=False)
class BackendDirectory:
    """A directory with a backend's parameters: the output of train_ubm or adapt_map, or a packaged subsystem."""

    path: Path
    settings: BackendSettings
    backend: AnyBackend
    transform: FeatureTransform

    @classmethod
    def open(cls, path: Path, settings: BackendSettings, nap_matrix: Floats | None = None) -> BackendDirectory:
        backend_class = get_backend_class(settings.method)
        read_parameters = read_gmm if backend_class.parameter_file.endswith(".dubm") else read_matrix
        backend = backend_class(read_parameters(path / backend_class.parameter_file), settings, nap_matrix)
        return cls(path, settings, backend, read_transform(path, backend.feature_distribution.dim))

    @property
    def parameter_path(self) -> Path:
        return self.path / self.backend.parameter_file

    @cached_property
    def silent_model(self) -> Floats:
        """The model of a speaker without speech."""
        return self.backend.compute_model([])

    @property
    def vector_size(self) -> int:
        return self.backend.embed_model(self.silent_model).size

    def apply_nap(self, nap_matrix: Floats) -> BackendDirectory:
        return self.open(self.path, self.settings, nap_matrix)

    def stage_derived_file(self, output: Output, name: str, **metadata: float) -> Path:
        """Stage the file `name`. The checksum of these parameters is written beside it, with `metadata`."""
        write_versioned_json(output.stage(f"{name}.json"), {"ubm": compute_checksum(self.parameter_path), **metadata})
        return output.stage(name)

    def _check_derived_file(self, path: Path, command: str) -> None:
        """Raise InputError unless `command` has written `path` with these parameters."""
        if not path.is_file():
            raise InputError(f"{path.parent} has no {path.name}. Run {command}.")
        checksum = read_versioned_json(Path(f"{path}.json"), itemgetter("ubm"))
        if not has_checksum(self.parameter_path, checksum):
            raise InputError(f"{path} was made with another UBM than {self.parameter_path}. Run {command} again.")

    def read_models(self) -> dict[str, Floats]:
        path, expected_shape = self.path / MEANS, self.silent_model.shape
        self._check_derived_file(path, "adapt_map")
        models = dict(read_archive(path))
        for speaker, model in models.items():
            if model.shape != expected_shape or not np.isfinite(model).all():
                raise InputError(
                    f"{path}: the model {speaker} must be finite and of shape {expected_shape}, "
                    f"got shape {model.shape}. Run adapt_map again."
                )
        return models

    def read_nap(self, nap_directory: Path) -> Floats:
        self._check_derived_file(nap_directory / NAP_MATRIX, "fit_sessions")
        return read_vectors(nap_directory / NAP_MATRIX, self.vector_size)


@dataclass(frozen=True)
class Ubm:
    """A UBM and its training features, for the commands that need a GMM and not any backend."""

    gmm: DiagGmm
    transform: FeatureTransform

    @classmethod
    def open(cls, directory: Path) -> Ubm:
        gmm = read_gmm(directory / UBM)
        return cls(gmm, read_transform(directory, gmm.dim))


def get_ubm_paths(directory: Path) -> list[Path]:
    return get_backend_paths(directory, LLR)


def write_speaker_gmms(output: Output, speakers: Sequence[str], gmms: DiagGmm) -> None:
    """Write a matrix for each of `speakers` in the stack `gmms`, with a row (weight, means, variances) per Gaussian."""
    with output.stage(GMMS).open("wb") as archive:
        for speaker, *parameters in zip(speakers, gmms.weights, gmms.means, gmms.variances, strict=True):
            append_record(archive, speaker, np.column_stack(parameters))


def read_speaker_gmms(directory: Path) -> tuple[list[str], DiagGmm]:
    """Read the speakers in `directory`, and their GMMs as one stack."""
    if not (directory / GMMS).is_file():
        raise InputError(f"{directory} has no speaker GMMs ({GMMS}). Run train_speaker_gmms.")
    matrices = dict(read_archive(directory / GMMS))
    shapes = {matrix.shape for matrix in matrices.values()}
    if len(shapes) == 1 and len(shape := shapes.pop()) == 2 and shape[0] and shape[1] > 1 and shape[1] % 2:
        stack = np.array(list(matrices.values()), float)
        gmms = DiagGmm(stack[..., 0], *np.split(stack[..., 1:], 2, axis=-1))
        if np.isfinite(stack).all() and gmms.weights.min() > 0 and gmms.variances.min() > 0:
            return list(matrices), gmms
    raise InputError(
        f"{directory / GMMS} is damaged: expected finite matrices of one shape, with positive weights and variances. "
        "Run train_speaker_gmms again."
    )
