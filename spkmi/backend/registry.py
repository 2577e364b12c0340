"""The scoring backends, by the name that `--method` takes."""

from dataclasses import dataclass

from spkmi.backend.interface import AnyBackend
from spkmi.backend.likelihood_ratio import LikelihoodRatioBackend
from spkmi.backend.supervectors import SupervectorCosineBackend
from spkmi.errors import InputError
from spkmi.settings import Settings, option

LLR = "llr"  # the default
BACKENDS: dict[str, type[AnyBackend]] = {
    LLR: LikelihoodRatioBackend,
    "cosine": SupervectorCosineBackend,
}


def get_backend_class(method: str) -> type[AnyBackend]:
    if method not in BACKENDS:
        raise InputError(f"`method` must be one of {', '.join(BACKENDS)}, got {method}")
    return BACKENDS[method]


@dataclass(frozen=True)
class MethodOptions(Settings):
    method: str = option(
        LLR,
        "scoring backend, such as the frames' likelihood ratio or the supervectors' cosine",
        choices=tuple(BACKENDS),
    )
