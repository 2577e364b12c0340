# shellcheck shell=bash
# Source this to get spkmi's commands on PATH. It finds a Python environment that has this copy of spkmi,
# or creates one in .venv. SPKMI_VENV overrides that directory, and SPKMI_PYTHON the interpreter that creates it.
# With --no-install it only sets PATH, so that a recipe can print --help before it calls spkmi_require.

SPKMI_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
export SPKMI_ROOT
# shellcheck disable=SC2034 # the directory in which a recipe finds the recipes that it runs
SPKMI_EGS=$SPKMI_ROOT/egs
export LC_ALL=C

# spkmi_is_supported_python INTERPRETER
spkmi_is_supported_python() {
  "$1" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null
}

# spkmi_is_installed MODULE...: succeed if the python3 on PATH has this copy of spkmi and each MODULE.
spkmi_is_installed() {
  spkmi_is_supported_python python3 && python3 -P -c '
import importlib.metadata, importlib.util, pathlib, sys
root, *modules = sys.argv[1:]
importlib.metadata.version("spkmi")
package = pathlib.Path(importlib.util.find_spec("spkmi").origin).resolve().parent
is_this_copy = pathlib.Path(root) in (package.parent, package / "share")
sys.exit(not is_this_copy or not all(map(importlib.util.find_spec, modules)))
' "$SPKMI_ROOT" "$@" 2>/dev/null
}

# spkmi_create_venv DIRECTORY
spkmi_create_venv() {
  local python
  for python in ${SPKMI_PYTHON:+"$SPKMI_PYTHON"} python3 python3.15; do
    if spkmi_is_supported_python "$python"; then
      "$python" -m venv "$1" && return
      echo "spkmi: error: $python could not create $1. Install its venv module, or set SPKMI_VENV." >&2
      return 1
    fi
  done
  echo "spkmi: error: expected Python 3.15 or later on PATH, got none. Install it, or set SPKMI_PYTHON." >&2
  return 1
}

# shellcheck disable=SC2120 # the recipes pass arguments
# spkmi_require [EXTRA MODULE...]: install spkmi if necessary, with the pip EXTRA that provides each MODULE.
spkmi_require() {
  local extra=${1:-} venv=${SPKMI_VENV:-$SPKMI_ROOT/.venv} expected_stamp stamp_file
  [ $# -eq 0 ] || shift
  if [ "$(command -v python3)" != "$venv/bin/python3" ] && spkmi_is_installed "$@"; then
    return
  fi
  if [ ! -f "$SPKMI_ROOT/pyproject.toml" ]; then
    echo "spkmi: error: python3 cannot import ${*:-spkmi}. Activate spkmi's environment, and pip install it." >&2
    return 1
  fi
  expected_stamp="$SPKMI_ROOT $(cksum <"$SPKMI_ROOT/pyproject.toml")"
  stamp_file=$venv/spkmi-installed${extra:+-$extra}
  if [ "$(cat "$stamp_file" 2>/dev/null)" != "$expected_stamp" ]; then
    if [ -x "$venv/bin/pip" ] && ! spkmi_is_supported_python "$venv/bin/python3"; then
      echo "spkmi: error: $venv does not have Python 3.15 or later. Remove it, or set SPKMI_VENV, and run again." >&2
      return 1
    fi
    echo "spkmi: installing ${extra:+the $extra extra of }spkmi into $venv" >&2
    [ -x "$venv/bin/pip" ] || spkmi_create_venv "$venv" || return
    if ! (cd "$SPKMI_ROOT" && "$venv/bin/python3" -m pip install --no-compile --editable ".${extra:+[$extra]}") \
      >"$venv/pip.log" 2>&1; then
      echo "spkmi: error: pip failed. See $venv/pip.log, then run again." >&2
      return 1
    fi
    # pip would compile on one core, and would include the libraries' tests, which are half of their code.
    # A file that does not compile is harmless until it is imported.
    "$venv/bin/python3" -m compileall -q -j 0 -x '/site-packages/.*/tests/' "$venv/lib" "$SPKMI_ROOT/spkmi" \
      >>"$venv/pip.log" 2>&1 || true
    echo "$expected_stamp" >"$stamp_file"
  fi
  [ "$(command -v python3)" = "$venv/bin/python3" ] || export PATH="$venv/bin:$PATH"
}

[ "${1:-}" = --no-install ] || spkmi_require || return
case ":$PATH:" in
  *":$SPKMI_ROOT/steps:"*) ;;
  *) export PATH="$SPKMI_ROOT/steps:$SPKMI_ROOT/local:$SPKMI_ROOT/utils:$PATH" ;;
esac
