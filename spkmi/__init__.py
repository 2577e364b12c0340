"""Use mutual information to find which features and phones identify a speaker. docs/api.md lists the public names."""

import importlib.util

# The imports are lazy, so that a command loads only the modules that it uses.
lazy from spkmi.api.features import FeatureSet, read_features, write_features
lazy from spkmi.api.front_end import FrontEnd, Utterance, cmvn, detect_speech, read_audio, read_utterances
lazy from spkmi.api.gmm import Gmm, train_ubm
lazy from spkmi.api.information import SpeakerInformation, speaker_information
lazy from spkmi.api.metrics import cllr, eer, min_dcf, plot_det
lazy from spkmi.api.rank_features import ConditionalRanking, Ranking, conditional_ranking, rank_features
lazy from spkmi.api.selector import FeatureSelector
lazy from spkmi.api.system import Match, SpeakerModel, System, Verification
lazy from spkmi.errors import InputError
lazy from spkmi.evaluation.detection import CostModel

__version__ = "0.2.0"
__all__ = [
    "ConditionalRanking",
    "CostModel",
    "FeatureSelector",
    "FeatureSet",
    "FrontEnd",
    "Gmm",
    "InputError",
    "Match",
    "Ranking",
    "SpeakerInformation",
    "SpeakerModel",
    "System",
    "Utterance",
    "Verification",
    "cllr",
    "cmvn",
    "conditional_ranking",
    "detect_speech",
    "eer",
    "min_dcf",
    "plot_det",
    "rank_features",
    "read_audio",
    "read_features",
    "read_utterances",
    "speaker_information",
    "train_ubm",
    "write_features",
]

try:
    _has_sklearn = importlib.util.find_spec("sklearn") is not None
except ImportError:
    _has_sklearn = False
if not _has_sklearn:
    __all__.remove("FeatureSelector")  # so that `import *` and help() still work


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
