"""The interface of a front end, and the registry of its implementations.

To add a front end, write a module with a class that implements `FeatureExtractor`, and add it to `EXTRACTORS`. A config
file then selects it with --extractor=NAME, and sets its fields as options of make_feats.
"""

from collections.abc import Mapping, Sequence
from dataclasses import Field, asdict
from typing import Any, ClassVar, Protocol

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.frontend.cepstra import CepstralExtractor

# The name of the log-energy column, in nats. The VAD requires it, and reads the columns before it as the spectrum.
ENERGY_COLUMN = "E"


class FeatureExtractor(Protocol):
    """A front end: a frozen dataclass whose fields are its settings, each a scalar declared with `settings.option`.

    Frame n covers the `window_samples` samples from n * `shift_samples`. Audio is not padded.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def sample_rate(self) -> int:
        """The input sample rate in Hz."""

    @property
    def low_freq(self) -> float:
        """The lower edge of the analysed band in Hz."""

    @property
    def high_freq(self) -> float:
        """The upper edge of the analysed band in Hz."""

    @property
    def frame_length(self) -> float:
        """The window length in ms."""

    @property
    def window_samples(self) -> int: ...

    @property
    def shift_samples(self) -> int: ...

    @property
    def context_frames(self) -> int:
        """The number of frames on each side whose samples affect a frame. Blocks of long audio overlap by as many."""

    @property
    def column_names(self) -> tuple[str, ...]: ...

    @property
    def is_filterbank(self) -> bool:
        """Whether the columns before `ENERGY_COLUMN` are log band energies, which a gain shifts, and not cepstra."""

    @property
    def description(self) -> str:
        """A phrase for reports, such as "mel filters over 20–7600 Hz, 25 ms"."""

    def compute_batch(self, utterances: Sequence[Floats]) -> list[Floats]:
        """Return a float32 (frames, columns) matrix for each of `utterances`, which are on the 16-bit integer scale."""


DEFAULT_EXTRACTOR = "cepstra"
EXTRACTORS: dict[str, type[FeatureExtractor]] = {
    DEFAULT_EXTRACTOR: CepstralExtractor,
}


def get_extractor_name(extractor: FeatureExtractor) -> str:
    return next(name for name, extractor_class in EXTRACTORS.items() if type(extractor) is extractor_class)


def serialize_extractor(extractor: FeatureExtractor) -> dict[str, Any]:
    """Return the JSON form of `extractor`. It omits the default name, because a system's identity hashes this form."""
    name = get_extractor_name(extractor)
    return asdict(extractor) if name == DEFAULT_EXTRACTOR else {"extractor": name, **asdict(extractor)}


def deserialize_extractor(content: Mapping[str, Any]) -> FeatureExtractor:
    """Build the extractor from `content`, a result of `serialize_extractor`."""
    settings = dict(content)
    name = settings.pop("extractor", DEFAULT_EXTRACTOR)
    if name not in EXTRACTORS:
        raise InputError(f"the stored extractor must be one of {', '.join(EXTRACTORS)}, got {name}. Upgrade spkmi.")
    return EXTRACTORS[name](**settings)


def count_frames(extractor: FeatureExtractor, sample_count: int) -> int:
    return max((sample_count - extractor.window_samples) // extractor.shift_samples + 1, 0)


def is_dc_sensitive(extractor: FeatureExtractor) -> bool:
    """Return whether a DC offset leaks into the band of `extractor` through the main lobe of its window."""
    return extractor.low_freq < 2000 / extractor.frame_length
