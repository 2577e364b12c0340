"""The description of a feature matrix's columns, and the column selection or projection that a model applies."""

import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from spkmi.arrays import Floats
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.frontend.extractor import (
    ENERGY_COLUMN,
    FeatureExtractor,
    deserialize_extractor,
    get_extractor_name,
    serialize_extractor,
)
from spkmi.frontend.vad import VadOptions
lazy from spkmi.kernels.compilation import as_kernel_input
lazy from spkmi.kernels.frames import take_columns

_NO_VAD = "no VAD"
DELTA_GROUPS = ("Static", "Δ", "ΔΔ")


def get_delta_group(column_name: str) -> str:
    return DELTA_GROUPS[2 if column_name.startswith("dd_") else column_name.startswith("d_")]


def describe_vad(options: VadOptions) -> str:
    return f"compute_vad --deviations {options.deviations:g}"


@dataclass(frozen=True)
class FeatureSpec:
    """The columns of some features and the processing that produced them. The field names are stored JSON keys."""

    names: tuple[str, ...]
    front_end: FeatureExtractor | None = None  # None for features from another program
    normalized: str | Literal[False] | None = None  # the normalisation method; None if unknown
    vad: VadOptions | None = None  # None unless spkmi's VAD selected the frames
    is_subset: bool = False  # if so, `names` identifies the columns even without a front end
    frame_choice: str | None = None  # a description of the frame selection, where `vad` does not apply
    groups: tuple[str, ...] = ()  # the user's group of each column, possibly "", if the user named the columns

    @classmethod
    def from_dim(cls, dim: int) -> FeatureSpec:
        """Describe `dim` columns of unknown origin."""
        return cls(tuple(f"x{column}" for column in range(dim)))

    @classmethod
    def from_extractor(
        cls, extractor: FeatureExtractor, vad: VadOptions | None = None, normalization: str | None = None
    ) -> FeatureSpec:
        """Describe all columns of `extractor`, after `vad` and `normalization` if they are given."""
        return cls(extractor.column_names, extractor, normalization or False, vad)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> FeatureSpec:
        return cls(
            names=tuple(map(str, content["names"])),
            front_end=deserialize_extractor(content["front_end"]) if content["front_end"] else None,
            normalized=content["normalized"],
            vad=VadOptions(**content["vad"]) if content["vad"] else None,
            is_subset=content["is_subset"],
            frame_choice=content.get("frame_choice"),
            groups=tuple(map(str, content.get("groups", ()))),
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"front_end": self.front_end and serialize_extractor(self.front_end)}

    @property
    def dim(self) -> int:
        return len(self.names)

    @property
    def column_groups(self) -> tuple[str, ...]:
        """The group of each column: the user's, else its derivative order if a front end made it, else ""."""
        return self.groups or tuple(get_delta_group(name) if self.front_end else "" for name in self.names)

    @property
    def _has_meaningful_names(self) -> bool:
        return bool(self.front_end or self.groups)

    @property
    def energy_column(self) -> int | None:
        return self.names.index(ENERGY_COLUMN) if self.front_end and ENERGY_COLUMN in self.names else None

    @property
    def has_statics(self) -> bool:
        """Whether the columns begin with the front end's spectral columns and energy, without normalisation."""
        if not self.front_end or self.energy_column is None or self.normalized not in (False, "none"):
            return False
        static_count = self.energy_column + 1
        return self.names[:static_count] == self.front_end.column_names[:static_count]

    @property
    def is_paper_layout(self) -> bool:
        """Whether these are 60 LFCC of any band, to which the column indices of the verification paper apply."""
        is_linear = isinstance(self.front_end, CepstralExtractor) and self.front_end.filter_scale == "linear"
        return is_linear and self.names == CepstralExtractor().column_names

    @property
    def is_normalization_known(self) -> bool:
        """False also for the method "none" on another program's features, which may be normalised already."""
        return bool(self.front_end) or self.normalized not in (None, "none")

    @property
    def frame_selection(self) -> str | None:
        """A description of how the frames were selected, or None if that is unknown."""
        if self.vad:
            return describe_vad(self.vad)
        return _NO_VAD if self.normalized is False else self.frame_choice

    @property
    def has_every_frame(self) -> bool:
        """Whether no frame is known to be dropped. Only then does a frame's index give its time."""
        return self.frame_selection in (None, _NO_VAD)

    def find_vad_conflict(self, other: FeatureSpec) -> str | None:
        """Describe how the frame selection of `other` differs, if it does. That changes a model's scores."""
        selection, other_selection = (
            # Output of normalize_feats that names no VAD was not selected by the VAD of its counterpart.
            spec.frame_selection or ("no VAD, or another" if spec.front_end and counterpart.vad else None)
            for spec, counterpart in ((self, other), (other, self))
        )
        if selection and other_selection and selection != other_selection:
            return f"{selection} against {other_selection}"
        return None

    def find_conflict(self, other: FeatureSpec) -> str | None:
        """Describe the first known difference between these columns and those of `other`, if there is one."""
        if self.dim != other.dim:
            return f"{self.dim} columns against {other.dim}"
        if self.front_end and other.front_end and self.front_end != other.front_end:
            return _describe_extractor_difference(self.front_end, other.front_end)
        are_named = (self._has_meaningful_names and other._has_meaningful_names) or (self.is_subset and other.is_subset)
        if are_named and self.front_end == other.front_end:
            for name, other_name in zip(self.names, other.names, strict=True):
                if name != other_name:
                    return f"the column {name} against {other_name}"
        if None not in (self.normalized, other.normalized) and self.normalized != other.normalized:
            if self.normalized and other.normalized:
                return f"normalised by {self.normalized} against {other.normalized}"
            return "only one is an output of normalize_feats"
        return None


def _describe_extractor_difference(extractor: FeatureExtractor, other: FeatureExtractor) -> str:
    if type(extractor) is not type(other):
        return f"extractor {get_extractor_name(extractor)} against {get_extractor_name(other)}"
    settings, other_settings = asdict(extractor), asdict(other)
    name = next(name for name in settings if settings[name] != other_settings[name])
    return f"{name} {settings[name]} against {other_settings[name]}"


@dataclass(frozen=True, eq=False)
class FeatureTransform:
    """A selection of `columns` or a linear `projection` of the features of `spec`. With neither, the identity."""

    spec: FeatureSpec
    columns: tuple[int, ...] | None = None
    projection: Floats | None = None  # (output dim, input dim)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> FeatureTransform:
        columns, projection = content["columns"], content["projection"]
        return cls(
            FeatureSpec.from_json(content["space"]),
            None if columns is None else tuple(map(int, columns)),
            None if projection is None else np.array(projection, np.float32),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. A system's identity hashes it, so any change invalidates every enrolled speaker."""
        projection = None if self.projection is None else self.projection.tolist()
        spec = {key: value for key, value in self.spec.to_json().items() if key not in ("frame_choice", "groups")}
        return {"space": spec, "columns": self.columns, "projection": projection}

    @property
    def output_spec(self) -> FeatureSpec:
        if self.projection is not None:
            names = tuple(f"p{zlib.crc32(row.tobytes()):08x}" for row in self.projection)
            return replace(self.spec, names=names, groups=(), is_subset=True)
        if self.columns is not None:
            names = tuple(self.spec.names[column] for column in self.columns)
            groups = tuple(self.spec.groups[column] for column in self.columns if self.spec.groups)
            return replace(self.spec, names=names, groups=groups, is_subset=True)
        return self.spec

    def transform_frames(self, frames: Floats) -> Floats:
        """Map `frames` of shape (frames, spec.dim) to shape (frames, output_spec.dim)."""
        if self.projection is not None:
            return frames @ self.projection.T
        if self.columns is None:
            return frames
        # EM selects the columns again in each pass, and NumPy's take is three times as slow as the kernel.
        columns = np.arange(frames.shape[1], dtype=np.uint32).take(self.columns)
        selected = np.empty((len(frames), len(columns)), np.float32)
        take_columns(as_kernel_input(frames), columns, selected)
        return selected
