"""Score files, audio files and command arguments for the tests of scoring and of packaged systems."""

import numpy as np
from support import read_scores

from spkmi.io.text_tables import read_keyed_table
from spkmi.io.wav_scp import read_recording


def get_scoring_arguments(directory, scores_name):
    """Return the positional arguments of score_trials for the `trained` fixture's `directory`."""
    return [directory / name for name in ("models", "test", "trials", scores_name)]


def append_score_matrix(path, matrix, models, tests):
    """Append `matrix`, `models` × `tests`, to the score file `path` in shuffled order."""
    lines = [f"{model} {test} {matrix[i, j]}" for i, model in enumerate(models) for j, test in enumerate(tests)]
    with path.open("a") as stream:
        stream.write("\n".join(np.random.default_rng(0).permutation(lines)) + "\n")
    return path


def write_two_systems(directory, rng):
    """Write trials of 40 speakers with six tests each, and the scores `a` and `b`. `b` is noisier, on another scale."""
    models = [f"s{index}" for index in range(40)]
    tests = [f"{model}-{index}" for model in models for index in range(6)]
    is_target = np.eye(40, dtype=bool).repeat(6, axis=1)
    append_score_matrix(directory / "trials", np.where(is_target, "target", "nontarget"), models, tests)
    append_score_matrix(directory / "a", rng.normal(2 * is_target, 1).round(1), models, tests)
    append_score_matrix(directory / "b", rng.normal(5 * is_target - 7, 5), models, tests)
    return directory


def read_score_columns(directory, *names):
    """Return the labels of the trials of `write_two_systems`, and the scores in each file of `names`."""
    tables = [read_scores(directory / name) for name in names]
    pairs = sorted(tables[0])
    is_target = np.array([test.startswith(f"{model}-") for model, test in pairs])
    return is_target, *(np.array([table[pair] for pair in pairs]) for table in tables)


def export_demo_audio(demo, prefix, directory):
    """Write the first recording of `demo` whose id starts with `prefix` to `directory`, as a WAV file."""
    sources = read_keyed_table(demo / "data/enroll/wav.scp") | read_keyed_table(demo / "data/test/wav.scp")
    name = min(name for name in sources if name.startswith(prefix))
    path = directory / f"{name}.wav"
    path.write_bytes(read_recording(sources[name]).as_wav())
    return path
