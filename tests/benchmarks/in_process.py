"""Run a task of spkmi or a reference library, and print its CPU seconds without start-up, I/O and compilation.

The first argument names a function below, which returns the task. The other arguments are passed to that function.
"""

import sys
import time
import warnings

import kaldiio
import numpy as np
from sklearn.mixture import GaussianMixture

import spkmi

# A task that is shorter than this is repeated, and the minimum time is reported.
_SHORT_SECONDS, _REPEAT_COUNT = 0.1, 30


def load_features(data):
    return dict(kaldiio.load_scp(f"{data}/feats.scp"))


def load_labeled_frames(data, row_count):
    """Return `row_count` evenly spaced frames of `data` and their labels, with about 100 or more for each label."""
    matrices, row_count = load_features(data), int(row_count)
    frames, speakers = np.concatenate(list(matrices.values())), [int(name[1:5]) for name in matrices]
    speakers, step = np.repeat(speakers, list(map(len, matrices.values()))), len(frames) // row_count
    return frames[::step][:row_count].copy(), speakers[::step][:row_count] % (row_count // 100)


def fit_sklearn_gmm(frames, component_count, iteration_count):
    # The cheapest initialisation, which spkmi's small GMMs also use.
    options = {"covariance_type": "diag", "init_params": "random_from_data", "tol": 0, "random_state": 0}
    return GaussianMixture(int(component_count), max_iter=iteration_count, reg_covar=1e-3, **options).fit(frames)


def prepare_spkmi_training(data, row_count, component_count):
    frames = load_labeled_frames(data, row_count)[0]
    spkmi.train_ubm(frames[:1000], 2)
    return lambda: spkmi.train_ubm(frames, int(component_count), num_iters=20)


def prepare_sklearn_training(data, row_count, component_count):
    frames = load_labeled_frames(data, row_count)[0]
    return lambda: fit_sklearn_gmm(frames, component_count, 20)


def prepare_spkmi_ubm(data, component_count, seed, output_directory):
    frames = np.concatenate(list(load_features(data).values()))
    spkmi.train_ubm(frames[:1000], 2)
    return lambda: spkmi.train_ubm(frames, int(component_count), seed=int(seed)).save(output_directory)


def prepare_sklearn_ubm(data, component_count, seed, output_directory):
    frames = np.concatenate(list(load_features(data).values()))

    def train_and_save():
        model = GaussianMixture(int(component_count), covariance_type="diag", random_state=int(seed)).fit(frames)
        spkmi.Gmm(model.weights_, model.means_, model.covariances_).save(output_directory)

    return train_and_save


def prepare_spkmi_selector(data, row_count):
    frames, speakers = load_labeled_frames(data, row_count)
    spkmi.FeatureSelector().fit(*load_labeled_frames(data, 1000))
    return lambda: spkmi.FeatureSelector(60).fit(frames, speakers)


def prepare_fast_select(data, row_count):
    from fast_select import mRMR

    frames, speakers = load_labeled_frames(data, row_count)
    codes, selector = np.digitize(frames, np.linspace(-4, 4, 33)[1:-1]).astype(np.int32), mRMR(60, backend="cpu")
    selector.fit(codes[:500].copy(), speakers[:500].copy())
    return lambda: selector.fit(codes, speakers)


def prepare_small_gmms(data):
    matrices = load_features(data).values()
    return lambda: [fit_sklearn_gmm(frames, 16, 20) for frames in matrices]


def prepare_bank_scoring(train, test):
    models = [fit_sklearn_gmm(frames, 16, 2) for frames in load_features(train).values()]
    frames = np.concatenate(list(load_features(test).values()))
    # scikit-learn is fastest on blocks that fit the CPU cache.
    return lambda: [[model.score(block) for model in models] for block in np.array_split(frames, len(frames) // 10240)]


def measure_cpu_seconds(task):
    start_time = time.process_time()
    task()
    return time.process_time() - start_time


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    task = globals()[sys.argv[1]](*sys.argv[2:])
    first_seconds = measure_cpu_seconds(task)
    repeat_count = _REPEAT_COUNT if first_seconds < _SHORT_SECONDS else 0
    print(min((measure_cpu_seconds(task) for _ in range(repeat_count)), default=first_seconds))
