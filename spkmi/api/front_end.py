"""The public functions from audio to normalised features: argument validation and result types."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spkmi.api.arguments import as_frames, as_integer, as_path, require_type
from spkmi.arrays import Bools, Floats
from spkmi.errors import InputError
from spkmi.frontend import cepstra, normalization, vad
from spkmi.frontend.extractor import ENERGY_COLUMN
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.io import audio
from spkmi.pipeline.feature_extraction import Waveform, extract_features
from spkmi.storage import recordings
from spkmi.storage.data_directory import DataDir


class Utterance(NamedTuple):
    """One utterance of a data directory: its id, its speaker's id, and float32 samples within ±1."""

    name: str
    speaker: str
    samples: Floats


def _as_channel(channel: int | None) -> int | None:
    return None if channel is None else as_integer(channel, "channel", 0)


def read_audio(path: str | os.PathLike[str], channel: int | None = None) -> tuple[Floats, int]:
    """Read an audio file. Raise InputError if it is truncated or cannot be decoded.

    Args:
        path: a file in WAV, FLAC, SPHERE, MP3, M4A, Ogg or another format, which is detected from the content.
        channel: the zero-based channel index; required if the file has several channels.

    Returns:
        float32 samples within ±1, of shape (samples,), and their sample rate in Hz.

    Example:
        samples, rate = spkmi.read_audio("call.sph", channel=0)
    """
    decoded = audio.read_audio(as_path(path), _as_channel(channel))
    return decoded.samples / np.float32(audio.FULL_SCALE), decoded.rate


def read_utterances(data: str | os.PathLike[str], rate: int, channel: int | None = None) -> Iterator[Utterance]:
    """Yield the audio of a Kaldi data directory. As in Kaldi, a command in its wav.scp is run.

    Args:
        data: a directory with wav.scp and utt2spk, and optionally segments.
        rate: the sample rate in Hz. Audio at a higher rate is resampled to it.
        channel: the zero-based channel index, for recordings that have several channels.

    Example:
        for name, speaker, samples in spkmi.read_utterances("data/test", 8000): ...
    """
    directory = DataDir.open(as_path(data, "data"))
    rate, channel = as_integer(rate, "rate", 1), _as_channel(channel)
    for recording in directory.read_recordings():
        for name, samples in recordings.read_utterances(recording, rate, channel, Counter()):
            if isinstance(samples, InputError):
                raise InputError(f"utterance {name} of {data}: {samples}")
            yield Utterance(name, directory.utt2spk[name], samples / np.float32(audio.FULL_SCALE))


@dataclass(frozen=True)
class FrontEnd(cepstra.CepstralSettings):
    """The cepstral features of make_feats. The default is 60 LFCC: c1-c19 and the energy, with Δ and ΔΔ.

    Args:
        sample_rate: in Hz. Audio at a higher rate is resampled.
        frame_length, frame_shift: in ms.
        preemphasis, fft_size: the pre-emphasis coefficient, and the FFT length in samples.
        spectrum: "magnitude" or "power".
        filter_scale, num_filters, low_freq, high_freq: "linear" or "mel" triangles, between those edges in Hz.
        num_ceps: the number of cepstra from c1, or 0 for the log filter outputs.
        use_energy, delta_order: whether to append the log energy, and the number of derivatives.

    Example:
        mfcc = spkmi.FrontEnd(sample_rate=16000, filter_scale="mel", low_freq=20, high_freq=7600)
        frames = mfcc.features(*spkmi.read_audio("voice.flac"))
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self._extractor  # validates the combination of settings

    @cached_property
    def _extractor(self) -> cepstra.CepstralExtractor:
        return cepstra.CepstralExtractor(**asdict(self))

    @property
    def names(self) -> tuple[str, ...]:
        """The column names, such as c1, E, d_c1 and dd_E."""
        return self._extractor.column_names

    def features(self, samples: ArrayLike, rate: int) -> Floats:
        """Remove tones, hum and clicks from `samples`, and compute the features of every complete frame.

        Args:
            samples: one channel, of floats within ±1 or of 16-bit integers. A channel axis of size 1 is allowed.
            rate: their sample rate in Hz.

        Returns:
            float32, of shape (frames, len(names)).
        """
        recording = audio.Audio.from_array(samples, rate)
        (result,) = extract_features([Waveform(recording)], FeatureSpec.from_extractor(self._extractor))
        if not len(result.frames):
            raise InputError(
                f"`samples` must last at least {self.frame_length:g} ms, got {1000 * recording.seconds:g} ms, "
                "which is under a frame"
            )
        return result.frames[:]


def detect_speech(
    features: ArrayLike,
    front_end: FrontEnd | None = None,
    *,
    energy_column: int | None = None,
    deviations: float = vad.VadOptions.deviations,
) -> Bools:
    """Find the speech frames of one recording as compute_vad does, with three Gaussians of the log energy.

    Args:
        features: of shape (frames, columns), before any normalisation.
        front_end: the front end of `features`; by default FrontEnd(). With it, noise is not taken for speech.
        energy_column: the zero-based column of the log energy, instead of `front_end` for another program's features.
        deviations: frames are kept down to this many standard deviations below the loudest Gaussian.

    Returns:
        Booleans of shape (frames,), true for speech.

    Example:
        speech = features[spkmi.detect_speech(features)]
    """
    frames, options = as_frames(features, "features"), vad.VadOptions(deviations)
    if energy_column is not None:
        column = as_integer(energy_column, "energy_column", 0, frames.shape[1] - 1)
        return vad.detect_speech([frames], column, options)[0]
    extractor = require_type(FrontEnd() if front_end is None else front_end, FrontEnd, "front_end")._extractor
    names = extractor.column_names
    if not extractor.use_energy:
        raise InputError("`front_end` must have use_energy=True, got False. Pass another, or `energy_column`.")
    if frames.shape[1] != len(names):
        raise InputError(
            f"`features` must have the {len(names)} columns of `front_end`, got {frames.shape[1]} columns. "
            "Pass the FrontEnd that computed them, or `energy_column`."
        )
    return vad.detect_speech([frames], names.index(ENERGY_COLUMN), options, extractor)[0]


def cmvn(frames: ArrayLike) -> Floats:
    """Normalise each column of one recording's `frames` to mean 0 and variance 1. A constant column becomes 0.

    Args:
        frames: of shape (frames, columns).

    Returns:
        float32, of the same shape.

    Example:
        normalized = spkmi.cmvn(speech)
    """
    return normalization.apply_cmvn(as_frames(frames, "frames"))
