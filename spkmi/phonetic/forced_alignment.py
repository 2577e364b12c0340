"""Forced alignment of an English transcript to ARPAbet phones, with PocketSphinx."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from statistics import fmean
from typing import NamedTuple

from spkmi.errors import InputError
from spkmi.phonetic.g2p import predict_phones
from spkmi.phonetic.phone_classes import SPOKEN_NOISE, Phone

# The rates of PocketSphinx's US English model.
ALIGNER_SAMPLE_RATE, _FRAMES_PER_SECOND = 16000, 100
# Frame t covers 25.625 ms from t × 10 ms, so the midpoint between the centres of frames t − 1 and t is this much later.
_BOUNDARY_OFFSET_SECONDS = 0.0078
_SILENCE_PHONE = "SIL"
_NOISE_PHONE = "+SPN+"
_UNKNOWN_WORD = "<unk>"
_DEFAULT_BEAMS = {"beam": 1e-48, "pbeam": 1e-48, "wbeam": 7e-29}
_WIDE_BEAMS = dict.fromkeys(_DEFAULT_BEAMS, 1e-120)
# The search finds a path for most wrong transcripts, so an alignment must also reach this acoustic score. It is the
# equal error point between the right transcripts of accented speech and those of other utterances.
_MIN_PHONE_SCORE = -38


class AlignmentError(Exception):
    """An utterance cannot be aligned. The message is the reason."""


class Pronunciation(NamedTuple):
    """An entry of the user's lexicon."""

    word: str
    phones: str  # separated by spaces
    error_message: str  # raised if the acoustic model does not have these phones


def _split_words(text: str) -> list[str]:
    """Split `text` into lower-case words. Tags such as [noise] are dropped, but <unk> counts as a word."""
    untagged = re.sub(rf"\[.*?\]|(?!{_UNKNOWN_WORD})<.*?>", " ", text.lower().replace("\u2019", "'"))
    return re.findall(rf"{_UNKNOWN_WORD}|'*\w[\w']*", untagged)


def collect_vocabulary(texts: Iterable[str]) -> set[str]:
    """Return every dictionary key that the alignment of `texts` can look up."""
    words = {word for text in texts for word in _split_words(text)} - {_UNKNOWN_WORD}
    return words | {word.strip("'") for word in words}


def _convert_boundary(frame_index: int) -> float:
    """Return the time in seconds of the boundary before `frame_index`. The first frame starts at 0."""
    return frame_index / _FRAMES_PER_SECOND + _BOUNDARY_OFFSET_SECONDS if frame_index else 0.0


class ForcedAligner:
    """A PocketSphinx decoder with CMUdict and the words of a `lexicon` that are not in CMUdict."""

    def __init__(self, lexicon: Iterable[Pronunciation]) -> None:
        try:
            from pocketsphinx import Decoder
        except ImportError:
            raise InputError('alignment requires PocketSphinx. Run pip install ".[align]" in the checkout.') from None
        self._decoder = Decoder(samprate=ALIGNER_SAMPLE_RATE, lm=None, bestpath=False, loglevel="FATAL")
        for word, phones, error_message in lexicon:
            if not self._has_word(word):
                try:
                    self._decoder.add_word(word, phones, False)
                except RuntimeError:
                    raise InputError(error_message) from None

    def align_transcript(self, pcm: bytes, text: str) -> tuple[list[Phone], list[str]]:
        """Align `text` to `pcm`, 16-bit samples at ALIGNER_SAMPLE_RATE, or raise AlignmentError.

        Return the phones and the out-of-vocabulary words. Each such word becomes one SPOKEN_NOISE phone.
        """
        words = [word if self._has_word(word) else word.strip("'") for word in _split_words(text)]
        unknown_words = [word for word in words if not self._has_word(word)]
        if not words or not pcm:
            raise AlignmentError("no words or no audio")
        vocabulary_reason = f"not in the dictionary: {' '.join(unknown_words)}"
        if len(unknown_words) == len(words):
            raise AlignmentError(vocabulary_reason)
        placeholders = {word: self._add_placeholder(word) for word in unknown_words}
        entries = [placeholders.get(word, word) for word in words]
        reason = "the audio does not match the transcript"
        for beams in (_DEFAULT_BEAMS, _WIDE_BEAMS):
            if result := self._decode_words(pcm, entries, placeholders.values(), beams):
                phones, score = result
                if score >= _MIN_PHONE_SCORE:
                    return phones, unknown_words
        if result:
            reason += f" (expected an acoustic score of at least {_MIN_PHONE_SCORE}, got {score:.1f})"
        raise AlignmentError(f"{reason}; {vocabulary_reason}" if unknown_words else reason)

    def _has_word(self, word: str) -> bool:
        return bool(self._decoder.lookup_word(word))

    def _add_placeholder(self, word: str) -> str:
        """Add a dictionary entry for the unknown `word`, and return its key, which no transcript can contain."""
        key = f"?{word}"
        if not self._has_word(key):
            phones = [] if word == _UNKNOWN_WORD else predict_phones(word)
            self._decoder.add_word(key, " ".join(phones) or _NOISE_PHONE, False)
        return key

    def _decode_words(
        self, pcm: bytes, words: list[str], placeholders: Collection[str], beams: Mapping[str, float]
    ) -> tuple[list[Phone], float] | None:
        """Return the phones of `words` in `pcm` and their acoustic score, or None if `beams` prune every path.

        The score is the mean over spoken phones of the score per frame. A mean over frames would favour a wrong
        transcript, whose path stays long in silence and in the few phones that match.
        """
        decoder = self._decoder
        for name, width in beams.items():
            decoder.config[name] = width
        spans, decoded_words, phone_scores = [], [], []
        try:
            # The first pass aligns the words, and the second their phones.
            for prepare_pass in (partial(decoder.set_align_text, " ".join(words)), decoder.set_alignment):
                prepare_pass()
                # The noise estimate would otherwise carry over, and make the result depend on the shard.
                decoder.reinit_feat()
                decoder.start_utt()
                decoder.process_raw(pcm, full_utt=True)
                decoder.end_utt()
            for word in decoder.get_alignment():
                decoded_words.append(word.name.partition("(")[0])
                phone_scores += [phone.score / phone.duration for phone in word if phone.name != _SILENCE_PHONE]
                if word.name in placeholders:
                    spans.append((word.start, word.start + word.duration, SPOKEN_NOISE))
                else:
                    spans += [(phone.start, phone.start + phone.duration, phone.name) for phone in word]
        except RuntimeError:
            return None
        if [name for name in decoded_words if name[0] not in "<["] != words:
            return None
        duration = len(pcm) / 2 / ALIGNER_SAMPLE_RATE
        phones = [
            Phone(_convert_boundary(start), min(_convert_boundary(end), duration), name) for start, end, name in spans
        ]
        return phones, fmean(phone_scores)
