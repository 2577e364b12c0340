"""The inner loop of the bootstrap over speakers."""

from spkmi.arrays import Ints
from spkmi.kernels.compilation import compile_kernel


@compile_kernel
def count_resampled_trials(bins: Ints, model: Ints, test: Ints, speaker_counts: Ints, counts: Ints) -> None:
    """Add each trial to its row of `counts` (bins, draws), once for each pair of copies of its speakers.

    `bins`, `model` and `test` have one index for each trial. `speaker_counts` has the shape (speakers, draws).
    """
    for trial in range(len(bins)):
        row, model_counts, test_counts = counts[bins[trial]], speaker_counts[model[trial]], speaker_counts[test[trial]]
        if model[trial] == test[trial]:
            for draw in range(len(row)):
                row[draw] += model_counts[draw]
        else:
            for draw in range(len(row)):
                row[draw] += model_counts[draw] * test_counts[draw]
