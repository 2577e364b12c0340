"""The files that sweep_features writes and the reports read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spkmi.evaluation.speaker_folds import TrialSpeakers
from spkmi.io.trials import Trials, read_trials
from spkmi.storage.data_directory import MODEL2SPK
from spkmi.storage.trial_speakers import read_trial_speakers

# Relative to the parent of the data directories.
ENROLL_MODEL2SPK = f"enroll/{MODEL2SPK}"

# Relative to the experiment directory.
SWEEP = "sweep.json"
TRIALS = "sweep/trials"
TEST_SPEAKERS = "sweep/test_utt2spk"
SELECTION = "selection"


def get_repeat_scores(row: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the score files of `row`, from sweep.json or results.json. Earlier releases stored only one."""
    return tuple(row.get("repeat_scores", [row["scores"]]))


def read_sweep_trials(exp: Path, data: Path) -> tuple[Trials, TrialSpeakers]:
    """Read the trials of the sweep in `exp` and their speakers. `data` is the parent of the data directories."""
    trials, model2spk = read_trials(exp / TRIALS), data / ENROLL_MODEL2SPK
    return trials, read_trial_speakers(trials, model2spk if model2spk.is_file() else None, exp / TEST_SPEAKERS)
