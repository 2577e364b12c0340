import pytest
from support import ROOT, run_checked, run_process, write_lines

RECIPES = sorted(path.parent.name for path in ROOT.glob("egs/*/run.sh"))
# The names that the recipe copies of earlier releases use.
RELEASED_FUNCTIONS = [
    "argument",
    "option",
    "boolean_option",
    "path_option",
    "config_option",
    "step_options",
    "parse_options",
    "usage_error",
    "begin_experiment_options",
    "inherit_options",
    "read_recipe_options",
    "run_error",
    "start_recipe",
    "stage",
    "stage_is_current",
    "without_source",
    "continue_with",
    "finish_recipe",
    "spkmi_require",
]
RELEASED_VARIABLES = [
    "SPKMI_ROOT",
    "SPKMI_EGS",
    "stage",
    "stop_stage",
    "force",
    "nj",
    "cmd",
    "work_dir",
    "data",
    "exp",
    "config",
    "configs",
]


@pytest.mark.parametrize("recipe", RECIPES)
def test_init_writes_runnable_copy(spkmi, recipe, tmp_path):
    spkmi("init", recipe, tmp_path / "copy")
    assert "--stage" in run_checked(tmp_path / "copy/run.sh", "--help")
    assert (tmp_path / "copy/run.sh").read_bytes() == (ROOT / "egs" / recipe / "run.sh").read_bytes()
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


def test_init_rejects_nonempty_directory(spkmi, tmp_path):
    write_lines(tmp_path / "file", [])
    error = spkmi.expect_error("init", "demo", tmp_path)
    assert all(text in error for text in ("<directory>", "empty", str(tmp_path)))


def test_init_rejects_unknown_recipe(spkmi, tmp_path):
    error = spkmi.expect_error("init", "sre06", tmp_path)
    assert all(name in error for name in ("sre06", *RECIPES))


def test_released_shell_names_stay_defined(spkmi, tmp_path):
    spkmi("init", "timit", tmp_path)
    lines = [
        'recipe=$1; . "$recipe/path.sh" --no-install; . "$SPKMI_ROOT/utils/recipe.sh"',
        "config_option help default.conf; read_recipe_options",
        f"type {' '.join(RELEASED_FUNCTIONS)}; declare -p {' '.join(RELEASED_VARIABLES)}",
    ]
    result = run_process("bash", "-c", "\n".join(lines), "run.sh", tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
