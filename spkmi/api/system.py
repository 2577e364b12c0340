"""The public interface of a packaged system: enrolment, verification and recognition on arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from numpy.typing import ArrayLike

from spkmi.api.arguments import as_costs, as_mapping, as_path, require_type
from spkmi.errors import InputError
from spkmi.evaluation.detection import CostModel
from spkmi.inference.packaged_system import Match as Match
from spkmi.inference.packaged_system import PackagedSystem, select_usable_recordings
from spkmi.inference.speaker_model import EnrolledSpeaker, read_speaker, write_speaker
from spkmi.io.audio import Audio


class Verification(NamedTuple):
    """The result of `System.verify`."""

    llr: float  # natural log of the likelihood ratio, same speaker against different speakers
    accepted: bool


class SpeakerModel(EnrolledSpeaker):
    """One enrolled speaker, from `System.enroll`."""

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = True) -> None:
        """Write the model to `path` atomically, as a NumPy .npz file without pickle.

        Without `overwrite`, an existing `path` raises FileExistsError, also among concurrent writers.
        """
        write_speaker(as_path(path), self, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> SpeakerModel:
        """Read the model that `save` or the enroll command wrote to `path`."""
        speaker = read_speaker(as_path(path))
        return cls(speaker.models, speaker.system_identity)


def _iter_recordings(recordings: Iterable[ArrayLike], rate: int) -> Iterator[Audio]:
    """Yield each of `recordings` as audio at `rate` Hz. Raise InputError if `recordings` is itself one recording."""
    shape = tuple(getattr(recordings, "shape", ()))
    actual = f"an array of shape {shape}" if shape else f"type {type(recordings).__name__}"
    requirement = f"`recordings` must be a list of recordings, got {actual}"
    hint = "Pass one recording as [samples]"
    # Two rows could be two recordings, or the two sides of a call.
    if len(shape) == 2 and (shape[0] == 2 or shape[0] > shape[1]):
        raise InputError(f"{requirement}. {hint}, with one channel, or a recording in each row as list(array).")
    if not isinstance(recordings, Iterable) or isinstance(recordings, str):
        raise InputError(f"{requirement}. {hint}.")
    for index, samples in enumerate(recordings):
        if isinstance(samples, int | float) or getattr(samples, "ndim", None) == 0:
            raise InputError(f"{requirement}, in which item {index} is a number. {hint}.")
        yield Audio.from_array(samples, rate, f"recordings[{index}]")


class System:
    """A packaged system, from `System.load`.

    Audio is one channel of floats within ±1, or of 16-bit integers, of shape (samples,), (1, samples) or (samples, 1).

    Example:
        system = spkmi.System.load("exp/system")
        llr, accepted = system.verify(system.enroll([enrollment], 16000), test, 16000)
    """

    def __init__(self, system: PackagedSystem) -> None:
        self._system = system

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> System:
        """Load the directory `folder`, which is a recipe's exp/system or another output of package_system."""
        return cls(PackagedSystem.load(as_path(folder, "folder")))

    def enroll(self, recordings: Iterable[ArrayLike], rate: int) -> SpeakerModel:
        """Enrol one speaker.

        Args:
            recordings: A list with the samples of each recording. A minority with too little speech or too much noise
                is skipped with a warning.
            rate: The sample rate in Hz.
        """
        extracted = [
            self._system.extract_enrollment(f"recording {index}", audio)
            for index, audio in enumerate(_iter_recordings(recordings, rate))
        ]
        speaker = self._system.enroll_speaker(select_usable_recordings(extracted))
        return SpeakerModel(speaker.models, speaker.system_identity)

    def recognize(self, models: Mapping[str, SpeakerModel], samples: ArrayLike, rate: int) -> list[Match]:
        """Rank enrolled speakers for one recording, by descending log-likelihood ratio.

        Args:
            models: The speakers, by name.
            samples: The recording.
            rate: Its sample rate in Hz.
        """
        speakers = {
            name: require_type(model, SpeakerModel, f"models[{name!r}]")
            for name, model in as_mapping(models, "models").items()
        }
        test_features = self._system.extract_test(Audio.from_array(samples, rate))
        if not speakers:
            return []
        return self._system.rank_speakers(speakers, self._system.create_banks(speakers), test_features)

    def verify(
        self, model: SpeakerModel, samples: ArrayLike, rate: int, costs: CostModel | None = None
    ) -> Verification:
        """Decide whether a recording is of an enrolled speaker, at the minimum expected cost.

        Args:
            model: The claimed speaker.
            samples: The recording.
            rate: Its sample rate in Hz.
            costs: The target prior and the error costs; by default `CostModel()`.
        """
        threshold = as_costs(costs).threshold
        self._system.check_open_set()
        (match,) = self.recognize({"the speaker of `model`": require_type(model, SpeakerModel, "model")}, samples, rate)
        return Verification(match.llr, match.llr >= threshold)
