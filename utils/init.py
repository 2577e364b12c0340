#!/usr/bin/env python3
"""Copy a recipe into a new directory, where it can be edited and run."""

import re
import shlex
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from spkmi.errors import InputError
from spkmi.runtime import cli
from spkmi.runtime.layout import ROOT
from spkmi.runtime.options import CommandOptions, argument

_RECIPES = sorted(path.parent.name for path in ROOT.glob("egs/*/run.sh"))
_RECIPE_CALL = re.compile(r"\$SPKMI_EGS/(\w+)/run\.sh")


@dataclass(frozen=True, kw_only=True)
class InitOptions(CommandOptions):
    recipe: str = argument(", ".join(_RECIPES))
    directory: Path = argument("a new or empty directory")


def _format_path_script() -> str:
    """Return the path.sh of a copy, which refers to this Python environment and this installation."""
    directories = dict.fromkeys([str(Path(sys.executable).parent), sysconfig.get_path("scripts")])
    return f"""\
# The Python environment and the installation of spkmi that wrote this recipe.
export PATH={shlex.quote(":".join(directories))}:"$PATH"
. {shlex.quote(str(ROOT / "path.sh"))} || return
# The recipes that this one runs are its subdirectories.
SPKMI_EGS=$(CDPATH="" cd "$(dirname "${{BASH_SOURCE[0]}}")" && pwd)
"""


def _copy_recipe(name: str, directory: Path) -> None:
    """Copy the recipe `name` to `directory`, and the recipes that it runs to subdirectories. Only path.sh differs."""
    source_directory = ROOT / "egs" / name
    for source in (path for pattern in ("*.sh", "local/*", "conf/*") for path in source_directory.glob(pattern)):
        target = directory / source.relative_to(source_directory)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)  # follows symbolic links, so that the copy can be edited
        if source.read_bytes().startswith(b"#!"):
            target.chmod(0o755)
    (directory / "path.sh").write_text(_format_path_script(), encoding="utf-8")
    for called_name in set(_RECIPE_CALL.findall((source_directory / "run.sh").read_text(encoding="utf-8"))):
        _copy_recipe(called_name, directory / called_name)


def init_recipe(options: InitOptions) -> str:
    if options.recipe not in _RECIPES:
        raise InputError(f"`recipe` must be one of {', '.join(_RECIPES)}, got {options.recipe}")
    if options.directory.exists() and any(options.directory.iterdir()):
        raise InputError(f"`directory` must be new or empty, got {options.directory}, which is not empty")
    _copy_recipe(options.recipe, options.directory)
    return f"wrote {options.recipe}; see {options.directory / 'run.sh'} --help"


if __name__ == "__main__":
    cli.run_command(init_recipe, InitOptions, __doc__)
