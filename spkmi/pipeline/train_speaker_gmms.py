"""Training of one GMM for each speaker on stored features, for train_speaker_gmms and evaluate_weights."""

from functools import partial

from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.speaker_models import SpeakerGmmOptions, draw_initial_frames, fit_speaker_gmms
from spkmi.io import kaldi_scp
from spkmi.runtime.batches import make_batches
from spkmi.runtime.jobs import Jobs
from spkmi.storage.features import FRAMES_PER_SHARD, Features, load_frames


def _train_batch(
    transform: FeatureTransform, options: SpeakerGmmOptions, batch: list[tuple[str, list[kaldi_scp.Entry]]]
) -> DiagGmm:
    """Train a GMM for each pair of a speaker and its entries in `batch`."""
    frames_by_speaker = {speaker: load_frames(entries, transform) for speaker, entries in batch}
    initial_means = [
        frames[draw_initial_frames(len(frames), options, name)] for name, frames in frames_by_speaker.items()
    ]
    return fit_speaker_gmms(list(frames_by_speaker.values()), initial_means, options)


def train_bank(
    features: Features, transform: FeatureTransform, options: SpeakerGmmOptions, jobs: Jobs
) -> tuple[list[str], DiagGmm]:
    """Train a GMM for each speaker of `features`, after `transform`. Return the speakers and their stacked GMMs."""
    entries_by_speaker = features.group_entries_by_speaker()
    batches = make_batches(
        list(entries_by_speaker.items()), lambda item: sum(len(entry.rows) for entry in item[1]), FRAMES_PER_SHARD
    )
    bank = DiagGmm.from_stacks(jobs.map(partial(_train_batch, transform, options), batches, "speaker GMMs"))
    return list(entries_by_speaker), bank
