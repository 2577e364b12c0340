import os
import shutil
import sys
import sysconfig
import threading
import venv
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT, draw_frames, make_random_gmm, run_checked, write_feature_directory, write_lines

from spkmi.__main__ import main


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group `items` that share an expensive fixture in one process. Start with the slowest, which use the wheel."""
    items.sort(key=lambda item: "installed" not in item.fixturenames)
    for item in items:
        item.add_marker(pytest.mark.xdist_group("installed" if "installed" in item.fixturenames else str(item.path)))


class Commands:
    """A runner of `spkmi NAME ARGS` in this process, which avoids the start-up time of Python and numba."""

    def __init__(self, capsys, monkeypatch):
        self.capsys, self.monkeypatch = capsys, monkeypatch
        self.warnings = ""

    def _run_command(self, arguments):
        self.capsys.readouterr()
        self.monkeypatch.setattr(sys, "argv", ["spkmi", *map(str, arguments)])
        try:
            main()
            status = 0
        except SystemExit as error:
            status = error.code
        out, self.warnings = self.capsys.readouterr()
        return status, out

    def __call__(self, *arguments):
        status, out = self._run_command(arguments)
        assert not status, f"{status} {self.warnings}"
        return out

    def expect_error(self, *arguments):
        """Run the command `arguments`, which must fail, and return its error message."""
        status, _ = self._run_command(arguments)
        assert status, "the command succeeded"
        return status if isinstance(status, str) else self.warnings


@pytest.fixture
def spkmi(capsys, monkeypatch):
    return Commands(capsys, monkeypatch)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def shared():
    """Reference outputs and real speech that may not be redistributed with the tests."""
    directory = Path(os.environ.get("SPKMI_SHARED", ROOT.parent / "shared"))
    if not (directory / "reference").is_dir():
        pytest.skip("the reference material is absent; name its directory in SPKMI_SHARED")
    return directory


@pytest.fixture(scope="session")
def kaldi():
    """A function that runs one of Kaldi's programs."""
    directory = os.environ.get("KALDI_BIN")
    if not directory and not shutil.which("gmm-global-acc-stats"):
        pytest.skip("Kaldi's programs are absent; put them on PATH, or name their directory in KALDI_BIN")

    def run_program(program, *arguments):
        return run_checked(run_program.directory / program, *arguments)

    run_program.directory = Path(directory or Path(shutil.which("gmm-global-acc-stats")).parent)
    return run_program


@pytest.fixture
def voices(tmp_path, rng):
    """Feature directories of six speakers whose Gaussians are shifted copies of one mixture, and their trials."""
    common = make_random_gmm(rng, 4, 6)
    models = {
        f"s{n}": type(common)(common.weights, common.means + rng.normal(0, 0.4, (4, 6)), common.variances)
        for n in range(6)
    }
    for name, takes in (("background", 3), ("enroll", 1), ("test", 2)):
        matrices = {f"{s}-{name}{t}": draw_frames(rng, gmm, 300) for s, gmm in models.items() for t in range(takes)}
        write_feature_directory(tmp_path / name, matrices)
    trials = [f"{m} {s}-test{t} {'target' if m == s else 'nontarget'}" for m in models for s in models for t in (0, 1)]
    write_lines(tmp_path / "trials", trials)
    return tmp_path


@pytest.fixture
def trained(spkmi, voices):
    """`voices`, with ubm/, models/ and scores."""
    spkmi("train_ubm", "--num-gauss", 4, voices / "background", voices / "ubm")
    spkmi("adapt_map", voices / "ubm", voices / "enroll", voices / "models")
    spkmi("score_trials", voices / "models", voices / "test", voices / "trials", voices / "scores")
    return voices


@pytest.fixture(scope="session")
def sre_corpus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus")
    sizes = ["--background-speakers", 8, "--eval-speakers", 12, "--tests-per-speaker", 2, "--train-seconds", 6]
    run_checked("spkmi", "synthesize_sre", *sizes, "--test-seconds", 3, directory)
    return directory


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server on loopback. It serves its `directory` at its `url`, and lists the `requests` that it received."""
    directory, requests = tmp_path / "mirror", []
    directory.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

        def log_error(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield SimpleNamespace(directory=directory, url=f"http://127.0.0.1:{server.server_port}", requests=requests)
        server.shutdown()


@pytest.fixture(scope="session")
def timit_corpus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("timit")
    run_checked("spkmi", "synthesize_timit", "--speakers", 8, "--seconds", 1.5, directory)
    return directory


@pytest.fixture
def labelled(spkmi, timit_corpus, tmp_path):
    """Data directories with phones.ctm: all/, train/, search/ and test/."""
    spkmi("prepare_timit", timit_corpus, tmp_path / "data")
    spkmi("split_sentences", tmp_path / "data/all", tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The `spkmi` command of this tree's wheel, in an environment that shares only the dependencies of this one."""
    directory = tmp_path_factory.mktemp("installed")
    run_checked(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", directory, cwd=ROOT)
    venv.create(directory / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", directory / "env/bin/python"]
    run_checked(*pip, "install", "--no-deps", "--no-index", *directory.glob("*.whl"))
    (packages,) = directory.glob("env/lib/*/site-packages")
    write_lines(packages / "dependencies.pth", [sysconfig.get_path("purelib")])
    return directory / "env/bin/spkmi"


@pytest.fixture
def init_recipe(installed, tmp_path):
    """A function that copies a recipe with the installed wheel, and returns its run.sh."""

    def copy_recipe(name):
        run_checked(installed, "init", name, tmp_path / name)
        return tmp_path / name / "run.sh"

    return copy_recipe


@pytest.fixture(scope="session")
def demo(installed, tmp_path_factory):
    """The demo, written by `spkmi init` into a directory with special characters in its name, and run."""
    work_directory = tmp_path_factory.mktemp("demo") / "wörk $dir"
    run_checked(installed, "init", "demo", work_directory)
    options = ["--systems", "all", "--ablation", "true", "--dims", "34 42", "--iterations", 6, "--repeats", 2]
    run_checked(f"{work_directory.name}/run.sh", *options, cwd=work_directory.parent)
    return work_directory
