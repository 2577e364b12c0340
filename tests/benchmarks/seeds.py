"""Print how often a system differs from itself under other seeds, for docs/methods.md.

It reads the work directory of a verification recipe that ran with at least `--repeats 6`.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import print_heading, print_row

from spkmi.evaluation.bootstrap import BootstrapOptions, estimate_eer
from spkmi.evaluation.detection import ScoreLevels
from spkmi.evaluation.seed_variation import average_repeats
from spkmi.io.score_files import read_scores
from spkmi.storage.sweep_directory import SWEEP, read_sweep_trials

COMPARISON_COUNT = 400


def estimate_repeats(work_directory):
    """Return, for each distinct point of the sweep, the EER of each repeat by its score file."""
    exp = work_directory / "exp"
    trials, speakers = read_sweep_trials(exp, work_directory / "data")
    speaker_counts, is_target = BootstrapOptions().draw_speaker_counts(len(speakers.names)), trials.is_target()

    def estimate_file(name):
        levels = ScoreLevels.from_scores(read_scores(exp / name, trials), is_target)
        return estimate_eer(levels, speakers, speaker_counts)

    points = {point["scores"]: point["repeat_scores"] for point in json.loads((exp / SWEEP).read_text())["points"]}
    return [{name: estimate_file(name) for name in names} for names in points.values()]


def compare_random_runs(repeats, repeat_count, rng):
    """Return whether two disjoint sets of `repeats` differ, as they are and with one point added to one EER."""
    selected = rng.permutation(list(repeats))[: 2 * repeat_count].reshape(2, -1)
    first, second = average_repeats([{name: repeats[name] for name in names} for names in selected])
    change = first - second
    shifted_change = replace(change, value=change.value + 1, draws=change.draws + 1)
    return change.differs_from_zero, shifted_change.differs_from_zero


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path, help="the work directory")
    points, rng = estimate_repeats(parser.parse_args().recipe), np.random.default_rng(0)
    print_heading("`--repeats`", "Called different", "An added point of EER is detected")
    for repeat_count in (1, 2, 3):
        results = [compare_random_runs(point, repeat_count, rng) for point in points for _ in range(COMPARISON_COUNT)]
        print_row(repeat_count, *(f"{fraction:.1%}" for fraction in np.mean(results, axis=0)))
