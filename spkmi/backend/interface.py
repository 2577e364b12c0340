"""The `ScoringBackend` protocol, through which the recipe steps and a packaged system enrol and score speakers.

To add a backend, implement the protocol in a module of this package, and add the class to `registry.BACKENDS`.
For embeddings, subclass `vectors.CosineBackend`, which has the scoring methods.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Protocol

from spkmi.arrays import Floats, Ints
from spkmi.gmm.adaptation import MapOptions
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.scoring import ScoringOptions

# The frames of one utterance or speaker, as frames × dim matrices. Blocks bound the memory of a long recording.
type FrameBlocks = Iterable[Floats]


@dataclass(frozen=True, kw_only=True)
class BackendSettings(ScoringOptions, MapOptions):
    """A backend's registry key and its options. Score metadata and packaged systems store them by field name."""

    method: str

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> BackendSettings:
        return cls(**{item.name: content[item.name] for item in fields(cls)})


class ScoringBackend[Bank](Protocol):
    """A trained scoring method. A speaker model is a float32 matrix, and `Bank` holds models in a form for scoring.

    Instances are pickled for launched jobs, and shared between threads.
    """

    # The file of trained parameters: a Kaldi GMM if its suffix is .dubm, and otherwise a Kaldi matrix.
    parameter_file: ClassVar[str]
    # Whether `Bank` is a matrix of unit vectors whose inner products are the scores, as in `vectors.CosineBackend`.
    # Only such a backend takes a NAP matrix, and can be packaged with a cohort.
    has_vectors: ClassVar[bool]
    # The factor on the score of synthetic impostors that a packaged system subtracts for a noisy recording.
    noise_weight: ClassVar[float]

    def __init__(self, parameters: Any, settings: BackendSettings, nap_matrix: Floats | None, /) -> None:
        """Create the backend from `parameters`, the content of `parameter_file`. `nap_matrix` is rank × vector size."""

    @property
    def feature_distribution(self) -> DiagGmm:
        """The distribution of the training features, to detect incompatible features. One Gaussian is enough."""

    @property
    def fingerprint(self) -> bytes:
        """The parameters on which a speaker model depends, to detect a model of another system."""

    def compute_model(self, blocks: FrameBlocks) -> Floats:
        """Compute the model of a speaker or a test from `blocks`. No blocks give that of a speaker without speech."""

    def embed_model(self, model: Floats) -> Floats:
        """Convert `model` to the vector on which NAP is fitted and the cosine is computed."""

    def create_bank(self, models: Iterable[Floats], model_count: int) -> Bank:
        """Convert `model_count` `models` to the form that `score_utterances` takes."""

    def score_utterances(
        self, bank: Bank, utterances: Sequence[FrameBlocks], model_indices: Sequence[Ints]
    ) -> list[Floats]:
        """Score each of `utterances` against the models of `bank` at its `model_indices`."""

    def compute_contributions(self, bank: Bank, segments: Sequence[Floats]) -> Floats:
        """Split an utterance's score against the one model of `bank` into a term for each of its `segments`."""


type AnyBackend = ScoringBackend[Any]
