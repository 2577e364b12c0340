"""`spkmi NAME ARGS` runs the command of that name from steps/, local/ or utils/."""

import importlib
import runpy
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
lazy import ast

from spkmi import __version__
from spkmi.runtime.layout import ROOT

_INTRODUCTION = """\
usage: spkmi COMMAND [--help] ...

To start, copy a recipe and run it. Each one ends with exp/report.html and a verifier in exp/system.
  spkmi init demo demo && demo/run.sh               synthetic speech; needs no data
  spkmi init own study && study/run.sh --audio DIR  your recordings, as DIR/speaker/[session/]file
Then use the verifier:
  spkmi enroll study/exp/system NAME AUDIO...
  spkmi verify study/exp/system NAME AUDIO..."""

# In the order of use.
COMMON_COMMANDS = (
    "init",
    "prepare_folder",
    "make_feats",
    "import_feats",
    "measure_information",
    "rank_features",
    "compute_metrics",
    "enroll",
    "verify",
    "recognize",
    "explain",
)
_DIRECTORY_TITLES = {"steps": "Other steps", "local": "Corpus preparation", "utils": "Utilities"}


def find_commands() -> dict[str, Path]:
    """Return the file of each command by its name."""
    return {path.stem: path for directory in _DIRECTORY_TITLES for path in sorted((ROOT / directory).glob("*.py"))}


def _format_section(title: str, paths: Iterable[Path]) -> str:
    """List the commands in `paths` under `title`, each with the first line of its docstring."""
    docstrings = {path.stem: ast.get_docstring(ast.parse(path.read_bytes())) or "" for path in paths}
    return "\n".join([f"{title}:", *(f"  {name:<24}{text.splitlines()[0]}" for name, text in docstrings.items())])


def format_help() -> str:
    commands = find_commands()
    sections = [_INTRODUCTION, _format_section("Common commands", [commands.pop(name) for name in COMMON_COMMANDS])]
    for directory, title in _DIRECTORY_TITLES.items():
        sections.append(_format_section(title, (path for path in commands.values() if path.parent.name == directory)))
    return "\n\n".join(sections)


def main() -> None:
    name = sys.argv[1].removesuffix(".py") if len(sys.argv) > 1 else "--help"
    if name in ("-h", "--help"):
        with suppress(BrokenPipeError):
            print(format_help(), flush=True)
    elif name == "--version":
        print(f"spkmi {__version__}")
    elif path := find_commands().get(name):
        # Its settings of BLAS threads and garbage collection speed up the command's imports if they come first.
        importlib.import_module("spkmi.runtime.cli")
        del sys.argv[0]
        runpy.run_path(str(path), run_name="__main__")
    else:
        sys.exit(f"spkmi: error: unknown command {name!r}. Run spkmi --help for the list.")


if __name__ == "__main__":
    main()
