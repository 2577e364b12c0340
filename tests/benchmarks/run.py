"""Print the table of docs/performance.md. It needs idle Linux, the extra `bench`, Kaldi on PATH, and 20 GB."""

import argparse
import os
import shutil
import sys
from functools import cache
from itertools import product
from pathlib import Path

from measure import measure_command, measure_step, print_heading, print_row

SCRIPT_DIRECTORY = Path(__file__).parent
ONE_CORE = ("taskset", "--cpu-list", 0)
# A command that is faster than this runs twice, because the first run may compile kernels or read from the disk.
_REPEATED_SECONDS = 12
MFCC = "compute-mfcc-feats --dither=0 --sample-frequency=8000 --frame-length=20 --num-mel-bins=24 --num-ceps=20"


def prepare_input(input_type, *sizes):
    directory = WORK_DIRECTORY / "inputs" / "_".join(map(str, (input_type, *sizes)))
    if not (directory / "done").exists():
        shutil.rmtree(directory, ignore_errors=True)
        measure_command(sys.executable, SCRIPT_DIRECTORY / "inputs.py", WORK_DIRECTORY, directory, input_type, *sizes)
        (directory / "done").touch()
    return directory


def time_command(*command, cores=ONE_CORE):
    """Measure `command` on `cores`, with an empty OUTPUT directory."""

    def run_once():
        shutil.rmtree(OUTPUT, ignore_errors=True)
        OUTPUT.mkdir()
        return measure_command(*cores, *command)

    first = run_once()
    return min(first, run_once()) if first.cpu_seconds < _REPEATED_SECONDS else first


def time_spkmi(*arguments):
    return time_command("spkmi", *arguments)


def time_shell(script, **options):
    return time_command("bash", "-e", "-o", "pipefail", "-c", script, **options)


@cache
def time_in_process(*arguments):
    measurement = measure_command(*ONE_CORE, sys.executable, SCRIPT_DIRECTORY / "in_process.py", *arguments)
    return measurement._replace(cpu_seconds=float(measurement.output.split()[-1]), megabytes=None)


def prepare_million_frames():
    return prepare_input("feature_set", 274, 1, 3650, 60)


def prepare_ubm():
    measure_step("train_ubm", prepare_million_frames(), WORK_DIRECTORY / "ubm")
    return WORK_DIRECTORY / "ubm"


def benchmark_features():
    for (input_type, speech), seconds in product((("audio_set", "clean"), ("noisy_audio_set", "noisy")), (45, 5)):
        if speech == "noisy" and not (WORK_DIRECTORY / "noisy").exists():
            continue
        data = prepare_input(input_type, 4 * 3600 // seconds, 1, seconds)
        time_spkmi("make_feats", data, OUTPUT)  # compiles the kernels
        reference = time_shell(f"{MFCC} scp:{data}/wav.scp ark:- | add-deltas ark:- ark:{OUTPUT}/ark")
        title = f"`make_feats`, 4 h of {speech} speech in files of {seconds} s"
        yield title, time_spkmi("make_feats", data, OUTPUT), "Kaldi", reference


def benchmark_short_files():
    data, raw = prepare_input("audio_set", 1000, 100, 1), f"scp:{OUTPUT}/scp"
    cmvn = "apply-cmvn-sliding --norm-vars=true --center=true"
    reference = time_shell(
        f"{MFCC} scp:{data}/wav.scp ark:- | add-deltas ark:- ark,scp:{OUTPUT}/ark,{OUTPUT}/scp;"
        f"compute-vad {raw} ark:{OUTPUT}/vad;"
        f"select-voiced-frames {raw} ark,s,cs:{OUTPUT}/vad ark:- | {cmvn} ark:- ark:{OUTPUT}/norm"
    )
    steps = (
        f"spkmi make_feats {data} {OUTPUT}/raw; spkmi compute_vad {OUTPUT}/raw;"
        f"spkmi normalize_feats {OUTPUT}/raw {OUTPUT}/norm"
    )
    fused = f"spkmi make_feats --normalization cmvn {data} {OUTPUT}/norm"
    for title, commands in (("in three steps", steps), ("by `make_feats --normalization cmvn`", fused)):
        yield f"Features, VAD and CMVN of 100,000 files of 1 s, {title}", time_shell(commands), "Kaldi", reference
        two_cores = time_shell(commands, cores=())
        yield "The same on two cores, in wall seconds", two_cores._replace(cpu_seconds=two_cores.wall_seconds)


def benchmark_ranking():
    reference = time_in_process("prepare_fast_select", prepare_million_frames(), 10**6)
    yield (
        "`rank_features`, 1M × 60, 274 speakers",
        time_spkmi("rank_features", prepare_million_frames(), OUTPUT),
        "fast-select",
        reference,
    )
    yield (
        "`rank_features`, 100,000 × 1,024",
        time_spkmi("rank_features", prepare_input("feature_set", 100, 1, 1000, 1024), OUTPUT),
    )


def benchmark_gmms():
    start, reference = prepare_ubm() / "final.dubm", "gmm-global-acc-stats {} {} scp:{}/feats.scp " + f"{OUTPUT}/acc"
    result = time_spkmi("train_ubm", "--init", start, "--num-iters", 1, prepare_million_frames(), OUTPUT)
    yield (
        "One EM iteration, 512 × 60 × 1M",
        result,
        "Kaldi",
        time_shell(reference.format("", start, prepare_million_frames())),
    )

    enrollment = prepare_input("feature_set", 100, 1, 7500, 60)
    statistics = time_shell(reference.format("--update-flags=m", start, enrollment))
    yield (
        "MAP, 100 × 7,500 frames",
        time_spkmi("adapt_map", prepare_ubm(), enrollment, OUTPUT),
        "Kaldi, statistics alone",
        statistics,
    )

    data, trials = (
        prepare_input("feature_set", 10, 10, 7500, 60),
        prepare_input("trial_list", 10, 10, 10, 10) / "trials",
    )
    measure_step("adapt_map", prepare_ubm(), enrollment, WORK_DIRECTORY / "models")
    for index in range(10):
        measure_step("export_gmm", WORK_DIRECTORY / "models", f"s{index:04}", WORK_DIRECTORY / f"models/{index}.gmm")
    feats, gselect = f"scp:{data}/feats.scp", f"ark:{OUTPUT}/gselect"
    likelihood_command = (
        f"gmm-global-get-frame-likes --average=true --gselect={gselect} $gmm {feats} ark:{OUTPUT}/likes"
    )
    reference = time_shell(
        f"gmm-gselect --n=10 {start} {feats} {gselect};"
        f"for gmm in {start} {WORK_DIRECTORY}/models/*.gmm; do {likelihood_command}; done"
    )
    result = time_spkmi("score_trials", WORK_DIRECTORY / "models", data, trials, OUTPUT / "scores")
    yield "Top-10 scoring, 100 × 7,500 frames × 10 models", result, "Kaldi", reference


def benchmark_speaker_gmms():
    data = prepare_input("feature_set", 2000, 1, 1200, 20)
    result = time_spkmi("train_speaker_gmms", "--num-iters", 20, data, OUTPUT)
    yield (
        "2,000 GMMs of 16 × 20, 1,200 frames, 20 iterations",
        result,
        "scikit-learn",
        time_in_process("prepare_small_gmms", data),
    )
    training, test = prepare_input("feature_set", 630, 1, 1200, 20), prepare_input("feature_set", 630, 2, 240, 20)
    measure_step("train_speaker_gmms", training, WORK_DIRECTORY / "gmms")
    result = time_spkmi("identify", WORK_DIRECTORY / "gmms", test, OUTPUT)
    yield (
        "302,400 frames against 630 such GMMs",
        result,
        "scikit-learn",
        time_in_process("prepare_bank_scoring", training, test),
    )


def benchmark_trials():
    small_list, large_list = (
        prepare_input("trial_list", 1000, 1000, 3, 1000),
        prepare_input("trial_list", 1000, 1000, 10, 1000),
    )
    awk_program = "NR == FNR { label[$1, $2] = $3; next } { print $3, label[$1, $2] }"
    join = f"awk '{awk_program}' {small_list}/trials {small_list}/scores"
    result = time_spkmi("compute_metrics", small_list / "trials", small_list / "scores")
    yield "EER of 3M trials", result, "awk and Kaldi", time_shell(f"{join} | compute-eer -")
    result = time_spkmi(
        "compute_metrics", "--utt2spk", large_list / "utt2spk", large_list / "trials", large_list / "scores"
    )
    yield "10M trials, with intervals", result
    for speakers in (1000, 10000):
        data = prepare_input("speaker_lists", speakers)
        result = time_spkmi("make_trials", "--max-impostors", 100, data / "enroll", data / "test", OUTPUT / "trials")
        yield f"`make_trials --max-impostors 100`, {speakers:,} speakers", result


def benchmark_information():
    for title, sizes in (
        ("12 speakers × 1 min × 20", (12, 6, 1000, 20)),
        ("5 h × 60", (40, 45, 1000, 60)),
        ("30 min × 1,024", (40, 9, 500, 1024)),
    ):
        data = prepare_input("aligned_set", *sizes)
        yield (
            f"`measure_information`, {title} features, 40 phones",
            time_spkmi("measure_information", "--ctm", data / "ctm", data, OUTPUT),
        )


def benchmark_packaged():
    store = ["--speakers", WORK_DIRECTORY / "speakers", SYSTEM, "a"]
    measure_step("enroll", "--overwrite", "true", *store, prepare_input("audio_set", 320, 1, 45) / "9.wav")
    for title, seconds in (("10 s", 10), ("3 h", 10800)):
        audio = prepare_input("audio_set", 1, 1, seconds) / "0.wav"
        yield f"`verify`, {title}", time_spkmi("verify", *store, audio)
        yield f"`explain`, {title}", time_spkmi("explain", *store, audio, OUTPUT)


def benchmark_python():
    for rows, size in ((1000, 8), (100_000, 256)):
        result, reference = (
            time_in_process(name, prepare_million_frames(), rows, size)
            for name in ("prepare_spkmi_training", "prepare_sklearn_training")
        )
        yield f"`spkmi.train_ubm`, {size} × 60 × {rows:,}, 20 iterations", result, "scikit-learn", reference
    for rows in (1000, 10**6):
        result, reference = (
            time_in_process(name, prepare_million_frames(), rows)
            for name in ("prepare_spkmi_selector", "prepare_fast_select")
        )
        yield f"`spkmi.FeatureSelector`, {rows:,} × 60", result, "fast-select", reference


BENCHMARKS = [
    benchmark_features,
    benchmark_short_files,
    benchmark_ranking,
    benchmark_gmms,
    benchmark_speaker_gmms,
    benchmark_trials,
    benchmark_information,
    benchmark_packaged,
    benchmark_python,
]


def print_result(title, result, reference_name="", reference_result=None):
    compared = (
        [f"{reference_result.cpu_seconds:.3g}", f"{reference_result.cpu_seconds / result.cpu_seconds:.1f}×"]
        if reference_result
        else ["", ""]
    )
    print_row(
        title,
        f"{result.cpu_seconds:.3g}",
        f"{result.megabytes:,.0f}" if result.megabytes else "",
        reference_name,
        *compared,
    )


if __name__ == "__main__":
    benchmarks = {benchmark.__name__.removeprefix("benchmark_"): benchmark for benchmark in BENCHMARKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path, help="the work directory of a finished egs/librispeech")
    parser.add_argument(
        "work", type=Path, help="directory for cached inputs and outputs; its path must not need quoting"
    )
    parser.add_argument("--noisy", type=Path, help="LibriSpeech/test-other, which adds rows for noisy speech")
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    args = parser.parse_args()
    WORK_DIRECTORY, SYSTEM = args.work.absolute(), args.recipe.absolute() / "exp/system"
    OUTPUT = WORK_DIRECTORY / "out"
    WORK_DIRECTORY.mkdir(exist_ok=True)
    for link_name, target in (("data", args.recipe / "data"), ("noisy", args.noisy)):
        (WORK_DIRECTORY / link_name).unlink(missing_ok=True)
        if target:
            (WORK_DIRECTORY / link_name).symlink_to(target.resolve(strict=True))
    os.sync()
    print_heading("Work", "spkmi (s)", "Peak (MB)", "Peer", "Peer (s)", "Ratio")
    for benchmark in (benchmark for name, benchmark in benchmarks.items() if name in args.only):
        for row in benchmark():
            print_result(*row)
