"""The manual's `bash` and `python` blocks run. `sh` blocks need a corpus or a network, and other tests cover them."""

import os
import re
import sys

import pytest
from support import ENVIRONMENT, ROOT, read_examples, run_checked

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("egs/*/README.md")]
LINK = re.compile(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)')


@pytest.fixture
def example_directory(demo, tmp_path):
    (tmp_path / "demo").symlink_to(demo)
    return tmp_path


@pytest.mark.parametrize(
    "page", ["steps", pytest.param("own-data", marks=pytest.mark.slow), "packaged-systems", "information"]
)
def test_shell_examples_run(example_directory, page):
    run_checked("bash", "-euo", "pipefail", "-c", read_examples(f"docs/{page}.md", "bash"), cwd=example_directory)


@pytest.mark.slow
def test_kaldi_examples_run(example_directory, kaldi):
    path = {"PATH": f"{ENVIRONMENT['PATH']}{os.pathsep}{kaldi.directory}"}
    run_checked(
        "bash", "-euo", "pipefail", "-c", read_examples("docs/kaldi.md", "bash"), cwd=example_directory, env=path
    )
    assert len((example_directory / "likelihoods").read_text().splitlines()) == 80


@pytest.mark.parametrize("page", ["methods", "packaged-systems", "architecture"])
def test_python_examples_run(example_directory, page):
    run_checked(sys.executable, "-c", read_examples(f"docs/{page}.md", "python"), cwd=example_directory)


def test_readme_python_example_runs(example_directory):
    (example_directory / "egs").symlink_to(example_directory)
    assert "c19" in run_checked(sys.executable, "-c", read_examples("README.md", "python"), cwd=example_directory)


def read_anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_resolve():
    for page in PAGES:
        for name, anchor in LINK.findall(page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page} links to {name}"
            assert not anchor or anchor in read_anchors(target), f"{page} links to {name}#{anchor}"


def test_manual_lists_every_step():
    steps = [path.stem for path in ROOT.glob("steps/*.py")]
    listed = (ROOT / "docs/steps.md").read_text(encoding="utf-8")
    assert [step for step in steps if f"`{step}`" not in listed] == []
