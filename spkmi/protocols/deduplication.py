"""Removal of the clips that repeat another's speech, so that no split of the others can fail the leakage check."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from spkmi.protocols.duplicates import group_by_key
from spkmi.protocols.scanning import Clip
from spkmi.runtime.logging import log
from spkmi.storage.fingerprints import UtteranceFingerprint
from spkmi.validation.fingerprint_matching import match_fingerprints

# A clip that is much shorter than its match, such as a file with only a jingle, does not put its speaker in doubt.
_MIN_CONFLICT_DURATION_RATIO = 0.8


class Duplicates:
    """The clips of a corpus that share speech, according to the matcher of the leakage check."""

    def __init__(self, clips: Sequence[Clip], utt2spk: Mapping[str, str], utt2session: Mapping[str, str]) -> None:
        """Match all `clips` with each other. `utt2session` is empty if the sessions are unknown."""
        self._clips, self._utt2spk, self._utt2session = clips, utt2spk, utt2session
        fingerprints = [UtteranceFingerprint(clip.name, "", clip.metadata, clip.feature_sample) for clip in clips]
        self._matches: dict[str, set[str]] = defaultdict(set)
        for name, other in match_fingerprints(fingerprints, fingerprints, with_margin=True):
            if name != other.utterance:
                self._matches[name].add(other.utterance)
                self._matches[other.utterance].add(name)

    def are_duplicates(self, first_name: str, second_name: str) -> bool:
        return second_name in self._matches[first_name]

    def _sort_originals_first(self, required: Collection[str]) -> list[Clip]:
        """Sort the clips by preference: of `required` utterances, of better audio, and then of longer sources."""
        session_seconds = defaultdict[str, float](float)
        for clip in self._clips:
            session_seconds[self._utt2session.get(clip.utterance, "")] += clip.seconds

        def get_key(clip: Clip) -> tuple[bool, int, bool, float, str, float, str]:
            session = self._utt2session.get(clip.utterance, "")
            quality = clip.utterance not in required, -clip.rate, not clip.is_lossless
            return *quality, -session_seconds[session], session, -clip.utterance_seconds, clip.name

        return sorted(self._clips, key=get_key)

    def _find_originals(self, required: Collection[str]) -> list[tuple[Clip, Clip]]:
        """Return each copy with its original. No two clips that are not copies match, unless both are `required`."""
        originals: dict[str, Clip] = {}
        pairs = []
        for clip in self._sort_originals_first(required):
            if clip.utterance not in required and (names := self._matches[clip.name] & originals.keys()):
                pairs.append((clip, originals[min(names)]))
            else:
                originals[clip.name] = clip
        return pairs

    def _merge_sessions(self, pairs: Sequence[tuple[Clip, Clip]]) -> dict[str, str]:
        """Return utt2session, in which a session that consists mostly of copies is that of their originals."""
        utt2session, merged = self._utt2session, dict[str, str]()
        if not utt2session:
            return {}
        clip_counts = Counter(utt2session[clip.utterance] for clip in self._clips)
        for session, group in group_by_key(pairs, lambda pair: utt2session[pair[0].utterance]).items():
            if 2 * len(group) > clip_counts[session]:
                merged[session] = Counter(utt2session[original.utterance] for _, original in group).most_common()[0][0]
        return {utterance: merged.get(session, session) for utterance, session in utt2session.items()}

    def remove_copies(self, required: Collection[str]) -> tuple[list[Clip], dict[str, str]]:
        """Return the clips without copies, and their utt2session. The clips of `required` utterances all remain.

        A recording that two speakers have is removed from both, because its true speaker is unknown.
        """
        pairs, utt2spk = self._find_originals(required), self._utt2spk
        removed, same_speaker_pairs = {copy.name for copy, _ in pairs}, []
        for copy, original in pairs:
            log.info("excluded %s, which shares speech with %s", copy.name, original.name)
            if utt2spk[copy.utterance] == utt2spk[original.utterance]:
                same_speaker_pairs.append((copy, original))
            elif copy.seconds > _MIN_CONFLICT_DURATION_RATIO * original.seconds and original.utterance not in required:
                log.info("excluded %s, because that copy has another speaker", original.name)
                removed.add(original.name)
        # The clips of a trimmed long recording have other bounds than its original's, so some match none of those.
        for clips in group_by_key(self._clips, lambda clip: clip.utterance).values():
            if 2 * sum(clip.name in removed for clip in clips) > len(clips):
                removed.update(clip.name for clip in clips)
        return [clip for clip in self._clips if clip.name not in removed], self._merge_sessions(same_speaker_pairs)
