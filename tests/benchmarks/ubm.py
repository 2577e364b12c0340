"""Compare the time and the EER of UBM training with those of each peer's usual schedule, for docs/performance.md.

It needs idle Linux, the extra `bench`, and Kaldi on PATH.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from statistics import mean, median, stdev

import numpy as np
from measure import measure_command, measure_step, print_heading, print_row

ONE_CORE = ("taskset", "--cpu-list", 0)
# Four hours of audio, of which the VAD keeps about half.
FRAME_COUNT = 746_000
COMPONENT_COUNT, SEED_COUNT = 512, 5
# The defaults of Kaldi's sid/train_diag_ubm.sh.
KALDI_SCRIPT = """
gmm-global-init-from-feats --num-threads=1 --num-frames=500000 --min-gaussian-weight=0.0001 --num-gauss={size} \
  --num-gauss-init=$(({size} / 2)) --num-iters=20 scp:{data}/feats.scp {ubm}
subsample-feats --n=5 scp:{data}/feats.scp ark:{ubm}.feats
gmm-gselect --n=30 {ubm} ark:{ubm}.feats ark:{ubm}.gselect
for removes_gaussians in false false false true; do
  gmm-global-acc-stats --gselect=ark:{ubm}.gselect {ubm} ark:{ubm}.feats {ubm}.acc
  gmm-global-est --remove-low-count-gaussians=$removes_gaussians --min-gaussian-weight=0.0001 {ubm} {ubm}.acc {ubm}
done
"""


def prepare_data(recipe_data, work_directory):
    """Write the baseline's 50 features of a random part of the background, and of the other sets."""
    frame_counts = dict(map(str.split, (recipe_data / "background_norm/utt2num_frames").read_text().splitlines()))
    utterances = np.random.default_rng(0).permutation(list(frame_counts))
    count = np.searchsorted(np.cumsum([int(frame_counts[utterance]) for utterance in utterances]), FRAME_COUNT) + 1
    (work_directory / "utterances").write_text("".join(f"{utterance}\n" for utterance in utterances[:count]))
    subset = work_directory / "subset"
    measure_step("subset_data", "--utterances", work_directory / "utterances", recipe_data / "background_norm", subset)
    sources = {"background": subset, "enroll": recipe_data / "enroll_norm", "test": recipe_data / "test_norm"}
    for name, source in sources.items():
        measure_step("select_feats", "--columns", "expert", source, work_directory / name)


def train_with_spkmi(data, output_directory, seed, *options):
    return measure_command(*ONE_CORE, args.spkmi, "train_ubm", *options, "--seed", seed, data, output_directory)


def train_with_full_passes(data, output_directory, seed):
    return train_with_spkmi(data, output_directory, seed, "--num-iters", 8)


def train_with_kaldi(data, output_directory, _seed):
    script = KALDI_SCRIPT.format(size=COMPONENT_COUNT, data=data, ubm=output_directory / "final.dubm")
    return measure_command(*ONE_CORE, "bash", "-e", "-c", script)


def make_python_trainer(task):
    """Return a trainer that runs `task` of in_process.py, which times only the call."""

    def train_in_process(data, output_directory, seed):
        arguments = task, data, COMPONENT_COUNT, seed, output_directory
        measurement = measure_command(*ONE_CORE, sys.executable, Path(__file__).with_name("in_process.py"), *arguments)
        return measurement._replace(cpu_seconds=float(measurement.output.split()[-1]))

    return train_in_process


TRAINERS = {
    "command": ("`train_ubm`", train_with_spkmi, SEED_COUNT),
    "python": ("`spkmi.train_ubm`", make_python_trainer("prepare_spkmi_ubm"), SEED_COUNT),
    "full": ("`train_ubm --num-iters 8`", train_with_full_passes, SEED_COUNT),
    "kaldi": ("Kaldi, as in `sid/train_diag_ubm.sh`", train_with_kaldi, 1),
    "sklearn": ("scikit-learn, with its defaults", make_python_trainer("prepare_sklearn_ubm"), 1),
}


def compute_eer(ubm_directory, work_directory, trials):
    measure_step("adapt_map", ubm_directory, work_directory / "enroll", ubm_directory / "models")
    measure_step("score_trials", ubm_directory / "models", work_directory / "test", trials, ubm_directory / "scores")
    return json.loads(measure_step("compute_metrics", "--json", "true", trials, ubm_directory / "scores").output)["eer"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path, help="the work directory of egs/librispeech, after stage 2")
    parser.add_argument("work", type=Path, help="directory for inputs and outputs; its path must not need quoting")
    parser.add_argument("--only", nargs="+", choices=TRAINERS, default=list(TRAINERS))
    parser.add_argument("--spkmi", default="spkmi", help="the command to time, such as that of another version")
    args = parser.parse_args()
    args.work.mkdir(exist_ok=True)
    prepare_data(args.recipe / "data", args.work)
    print_heading("Training", "CPU time (s)", "Seeds", "EER (%)", "SD")
    for title, train_model, seed_count in map(TRAINERS.get, args.only):
        times, eers, ubm_directory = [], [], args.work / "ubm"
        for seed in range(seed_count):
            shutil.rmtree(ubm_directory, ignore_errors=True)
            ubm_directory.mkdir()
            times.append(train_model(args.work / "background", ubm_directory, seed).cpu_seconds)
            eers.append(compute_eer(ubm_directory, args.work, args.recipe / "data/test/trials"))
        deviation = f"{stdev(eers):.2f}" if seed_count > 1 else ""
        print_row(title, f"{median(times):.3g}", seed_count, f"{mean(eers):.2f}", deviation)
