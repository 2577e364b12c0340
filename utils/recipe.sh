# shellcheck shell=bash
# The common part of every run.sh: the standard options, the lock on the work directory, and the stages.
# A recipe sets $recipe to its directory, sources its path.sh, and then sources this file.
# Recipes that `spkmi init` has copied use the functions and variables that egs/ uses, so those names must not change.
# shellcheck disable=SC2154 # `option` declares these variables

: "${SPKMI_EGS:?source path.sh first. If an earlier spkmi wrote this recipe, write it again with spkmi init}"
set -eo pipefail

# shellcheck source=utils/spkmi_options.sh
. "$SPKMI_ROOT/utils/spkmi_options.sh"
# shellcheck source=egs/sre05/cmd.sh
. "$recipe/cmd.sh"

option stage 0 "first stage to run; earlier ones are only checked"
option stop_stage "" "last stage to run"
boolean_option force false "true runs the stages from --stage on again, even if they are up to date"
option nj "" "number of parallel jobs (default: all cores)"
option cmd "$train_cmd" "a launcher such as run.pl or slurm.pl, with its options (default: threads)"
option work_dir "" "output directory for data/ and exp/ (default: the recipe's directory)"

# A step exits when one of these processes exits.
export SPKMI_PARENTS="${SPKMI_PARENTS:-} $HOSTNAME:$$"

# Steps use one BLAS thread. Unless NumPy learns that before its import, it starts one for each core, and they spin.
export OPENBLAS_NUM_THREADS=${OPENBLAS_NUM_THREADS:-1}

# With this id, a forced run rebuilds each output only once, even if two stages write it.
forced_run_id=$(date +%s).$$
current_stages=" " finished_stages="" reached_stage=""
unset SPKMI_STAGE

# read_recipe_options ARGUMENT...: parse and validate the options, and set $data and $exp.
read_recipe_options() {
  parse_options "$@"
  validate_option stage '[0-9]+' "a non-negative integer"
  validate_option stop_stage '[0-9]*' "a non-negative integer"
  validate_option nj '([1-9][0-9]*)?' "a positive integer"
  [ "${stop_stage:-$stage}" -ge "$stage" ] ||
    usage_error "--stop-stage must be at least --stage $stage, got $stop_stage"
  work_dir=${work_dir:-$recipe}
  [[ $work_dir != -* ]] || work_dir=./$work_dir
  # shellcheck disable=SC2034 # for the recipes, unless one has an option of that name
  [[ $declared_options == *" data "* ]] || data=$work_dir/data
  # shellcheck disable=SC2034 # for the recipes
  exp=$work_dir/exp
}

# run_error MESSAGE: exit with status 1.
run_error() {
  echo "${0##*/}: error: $1" >&2
  exit 1
}

# resolve_path PATH: print a canonical absolute form of PATH, or PATH itself if it does not exist.
resolve_path() {
  if [ -d "$1" ]; then
    (CDPATH="" cd -- "$1" && pwd -P)
  elif [ -e "$1" ]; then
    echo "$(resolve_path "$(dirname -- "$1")")/${1##*/}"
  else
    echo "$1"
  fi
}

# save_if_pipe VARIABLE NAME: if VARIABLE names a pipe, copy it to data/piped/NAME and set VARIABLE to the copy,
# because a pipe can be read only once.
save_if_pipe() {
  local _source=${!1} _copy=$work_dir/data/piped/$2
  [[ -p $_source || $_source == /dev/stdin || $_source == /dev/fd/* || $_source == /proc/self/fd/* ]] || return 0
  mkdir -p "$work_dir/data/piped"
  cat -- "$_source" >"$_copy.partial" || run_error "$_source cannot be copied to $_copy. Free disk space and run again."
  mv "$_copy.partial" "$_copy"
  set_variable "$1" "$_copy"
}

# acquire_lock: lock file descriptor 9, with a timeout of 2 s in which the steps of a killed run can exit.
# Some cluster file systems have no locks.
acquire_lock() {
  python3 -I -S -c '
import contextlib, fcntl, os, signal
signal.signal(signal.SIGALRM, lambda *_: os._exit(1))
signal.alarm(2)
with contextlib.suppress(OSError):
    fcntl.flock(9, fcntl.LOCK_EX)
'
}

# Remove the audio cache and, if this run has repeated a stage, the results of earlier runs that it has superseded.
clean_up_run() {
  local _earlier_records=("$absolute_work_dir"/data/.spkmi/stages/*.earlier)
  rm -rf "$SPKMI_AUDIO_CACHE"
  unset SPKMI_STAGE
  if [ -n "$reached_stage" ] && [ -d "${_earlier_records[0]}" ]; then
    remove_stale_results.py --first-stage "$((10#$stage))" --end-stage "$reached_stage" \
      --finished "$finished_stages" "$work_dir" || true
  fi
}

# Set up the environment, and lock the work directory until this run and all of its steps have exited.
start_recipe() {
  local _name _index
  spkmi_require
  mkdir -p "$work_dir/log"
  exec 9>>"$work_dir/log/.lock"
  acquire_lock || usage_error "another run is using $work_dir. Wait until it ends, or pass another --work-dir."
  absolute_work_dir=$(resolve_path "$work_dir")
  # Steps append their summaries to this file.
  export SPKMI_LOG=$absolute_work_dir/log/run.log
  # Decoded, denoised and augmented audio is cached for this run's later steps.
  export SPKMI_AUDIO_CACHE=$absolute_work_dir/data/.spkmi/audio
  rm -rf "$SPKMI_AUDIO_CACHE"
  mkdir -p "$SPKMI_AUDIO_CACHE"
  trap clean_up_run EXIT
  for _name in $path_options; do
    save_if_pipe "$_name" "$_name"
  done
  for ((_index = 1; _index < ${#configs[@]}; _index += 2)); do
    save_if_pipe "configs[$_index]" "config$((_index / 2 + 1))"
  done
}

# describe_options NAME...: print a line for each of these options that is set.
describe_options() {
  local _name _value
  echo "--work-dir $absolute_work_dir"
  for _name; do
    _value=${!_name}
    if [ "$_name" = config ]; then
      for _value in "${configs[@]}"; do
        [ "$_value" = --config ] || echo "--config $(resolve_path "$_value")"
      done
    elif [[ -n $_value && $path_options == *" $_name "* ]]; then
      echo "--${_name//_/-} $(resolve_path "$_value")"
    elif [[ -n $_value && ($_value != false || $boolean_options != *" $_name "*) ]]; then
      echo "--${_name//_/-} $_value"
    fi
  done
}

# subtract_lines FIRST SECOND: print the lines of FIRST that are not in SECOND, joined by spaces.
subtract_lines() {
  grep -vxF -e "$2" <<<"$1" | paste -s -d ' ' -
}

# check_stage NUMBER RECORD OPTIONS: exit if the stage would give other results with OPTIONS than its RECORD
# directory describes. Return 1 if it never ran.
check_stage() {
  local _recorded _removed _added _difference _hint="rerun from --stage $1"
  if [ ! -d "$2" ]; then
    ! grep -qs "^== Stage $1: " "$SPKMI_LOG" ||
      run_error "stage $1 has no record (deleted, or from an earlier spkmi); $_hint, which reuses current outputs"
    echo "${0##*/}: warning: stage $1 has not run in $work_dir, so its outputs are not checked" >&2
    return 1
  fi
  [ -f "$2/finished" ] || run_error "stage $1 did not finish; $_hint"
  _recorded=$(cat "$2/options")
  if [ "$_recorded" != "$3" ]; then
    _removed=$(subtract_lines "$_recorded" "$3") _added=$(subtract_lines "$3" "$_recorded")
    _difference="${_removed:+ (then: $_removed)}${_added:+ (now: $_added)}"
    run_error "stage $1 ran with other options$_difference; repeat the options of the earlier run, or $_hint"
  fi
  check_stage.py "$2" || exit
}

end_stage() {
  [ -n "${SPKMI_STAGE:-}" ] || return 0
  touch "$SPKMI_STAGE/finished" || exit
  finished_stages+=" ${SPKMI_STAGE##*/}" reached_stage=$((${SPKMI_STAGE##*/} + 1))
  unset SPKMI_STAGE
}

# reset_stage_record RECORD: empty the directory RECORD. RECORD.earlier keeps its entries, which name earlier results.
reset_stage_record() {
  if [ -d "$1" ]; then
    rm -f "$1/finished" && mkdir -p "$1.earlier" || return
    find "$1" -name '*.json' -exec sh -c 'mv -f "$@" "$0"' "$1.earlier" {} + || return
  fi
  rm -rf "$1" && mkdir -p "$1"
}

# stage NUMBER TITLE OPTION...: succeed if the stage must run. Its results depend on each OPTION.
# A stage before --stage never runs. It is checked against its record, which has an entry for each of its steps.
# This function runs as a condition, where set -e has no effect and a failure means "skip", so errors exit explicitly.
stage() {
  local _record=$absolute_work_dir/data/.spkmi/stages/$1 _options
  end_stage
  [ "$1" -le "${stop_stage:-$1}" ] || return 1
  _options=$(describe_options "${@:3}") || exit
  if [ "$1" -lt "$stage" ]; then
    check_stage "$1" "$_record" "$_options" && current_stages+="$1 "
    return 1
  fi
  reached_stage=$1
  { reset_stage_record "$_record" && echo "$_options" >"$_record/options"; } ||
    run_error "$_record cannot be written. Free disk space and run again."
  echo "== Stage $1: $2" | tee -a "$SPKMI_LOG" ||
    run_error "$work_dir/log/run.log or the standard output cannot be written. Free disk space and run again."
  export SPKMI_STAGE=$_record
  [ "$force" != true ] || export SPKMI_FORCE=$forced_run_id
  current_stages+="$1 "
}

# stage_is_current NUMBER: succeed if this run has executed or checked the stage. A stage that was deleted or disabled
# is not current, even if an earlier run left its output.
stage_is_current() {
  [[ $current_stages == *" $1 "* ]]
}

# Mark the last stage as finished. A recipe must end with this call.
finish_recipe() {
  end_stage
  [ -z "$reached_stage" ] || reached_stage=$((10#${stop_stage:-99} + 1))
}

# continue_with PROGRAM OPTION...: after stage 0, exec the recipe PROGRAM, which runs the later stages.
continue_with() {
  end_stage
  [ "${stop_stage:-1}" -gt 0 ] || exit 0
  exec "$@" --stage "$((10#$stage > 0 ? 10#$stage : 1))" --stop-stage "$stop_stage" --force "$force" \
    --nj "$nj" --cmd "$cmd" --work-dir "$work_dir" "${inherited_options[@]}"
}

# without_source OPTION...: reject these options of stage 0, which cannot be checked without its input.
without_source() {
  reject_options "applies to stage 0. Pass that stage's input too, or omit the option." "$@"
}
