"""A packaged system on real speech, where enrolment and test share a disturbance."""

from contextlib import suppress

import numpy as np
import pytest
import soundfile
from disturbances import ADDITIVE_DISTURBANCES, CONCATENATED_DISTURBANCES, SAMPLE_RATE, make_colored_noise, mix_at_snr
from scipy.signal import resample_poly
from support import ROOT, run_checked

import spkmi

THRESHOLD = spkmi.CostModel().threshold
MAX_FALSE_ACCEPTS = 0.02 * 380  # of the impostor trials of 20 speakers


@pytest.fixture(scope="module")
def system(shared, tmp_path_factory):
    """The first subsystem of the fused system, trained on the LibriSpeech subset."""
    work = tmp_path_factory.mktemp("librispeech")
    corpus = ["--corpus", shared / "corpora/LibriSpeech", "--background", "train-clean-100"]
    sizes = ["--num-gauss", 128, "--num-iters", 2, "--dims", 60, "--best-configs", ROOT / "egs/sre05/conf/linear.conf"]
    sweep = ["--searched", "false", "--repeats", 1]
    run_checked(ROOT / "egs/librispeech/run.sh", *corpus, *sizes, *sweep, "--work-dir", work)
    return spkmi.System.load(work / "exp/system")


def read_chapter(directory, seconds):
    samples = np.concatenate([soundfile.read(path)[0] for path in sorted(directory.glob("*.flac"))])
    return 16384 * resample_poly(samples[: seconds * 16000], 1, 2)


@pytest.fixture(scope="module")
def speakers(shared):
    """Each speaker's enrolment and test samples, from different chapters."""
    directories = sorted((shared / "corpora/LibriSpeech/dev-clean").iterdir())
    return [list(map(read_chapter, sorted(directory.iterdir()), (30, 10), strict=True)) for directory in directories]


def count_accepts(system, speakers, add_disturbance):
    """Count the accepted target trials and impostor trials. Audio that raises InputError is not accepted."""
    rng, models, is_target = np.random.default_rng(0), {}, []
    for index, (enrollment, _) in enumerate(speakers):
        with suppress(spkmi.InputError):
            models[index] = system.enroll([add_disturbance(enrollment, rng) / 32768], SAMPLE_RATE)
    for index, (_, test) in enumerate(speakers):
        with suppress(spkmi.InputError):
            matches = system.recognize(models, add_disturbance(test, rng) / 32768, SAMPLE_RATE)
            is_target += [match.speaker == index for match in matches if match.llr > THRESHOLD]
    return sum(is_target), len(is_target) - sum(is_target)


@pytest.mark.parametrize("name", ["dial tone", "key tones", "zeros", "DC", "hum", "clicks"])
def test_shared_disturbance_keeps_error_rates(system, speakers, name):
    target_count, impostor_count = count_accepts(
        system, speakers, (CONCATENATED_DISTURBANCES | ADDITIVE_DISTURBANCES)[name]
    )
    assert impostor_count <= MAX_FALSE_ACCEPTS
    assert target_count >= 0.9 * count_accepts(system, speakers, lambda samples, _: samples)[0] > 5


@pytest.mark.parametrize(("spectral_slope", "snr_db"), [(0, 15), (1, 10), (1, 6), (2, 0)])
def test_shared_noise_keeps_false_accept_rate(system, speakers, spectral_slope, snr_db):
    def add_noise(samples, rng):
        return mix_at_snr(samples, make_colored_noise(len(samples), spectral_slope, rng), snr_db)

    target_count, impostor_count = count_accepts(system, speakers, add_noise)
    assert impostor_count <= MAX_FALSE_ACCEPTS
    assert target_count > 0
