# shellcheck shell=bash
# Source this to parse a script's options and arguments. Its name differs from Kaldi's parse_options.sh, which may also
# be on PATH.
#
#   option num_gauss 512 "Gaussians in the UBM"
#   argument data "data directory"
#   parse_options "$@"
#
# --num-gauss 64 or --num-gauss=64 then sets $num_gauss. Values are never evaluated.
# --help prints the comment at the top of the script, and each option with its default.
# Local variables begin with _, because they would otherwise shadow an option of the same name.
# Recipes that `spkmi init` has copied call the functions here that egs/ calls, so those names must not change.

declared_options=" " boolean_options=" " path_options=" " declared_arguments=()
arguments_help="" options_help="" inherited_help=""
configs=() inherited_options=()
experiment_heading="Options of the experiment:"

# usage_error MESSAGE: exit with status 2.
usage_error() {
  echo "${0##*/}: error: $1" >&2
  exit 2
}

# set_variable NAME VALUE: assign by name. In bash 3.2, printf -v cannot assign to an array element.
set_variable() {
  eval "$1=\$2"
}

# argument NAME HELP: declare a positional argument.
argument() {
  declared_arguments+=("$1")
  arguments_help+=$(printf '\n  %-24s %s' "<${1//_/-}>" "$2")
}

# option NAME DEFAULT HELP: declare an option.
option() {
  set_variable "$1" "$2"
  declared_options+="$1 "
  options_help+=$(printf '\n  --%-22s %s' "${1//_/-}" "$3${2:+ (default: $2)}")
}

# boolean_option NAME DEFAULT HELP: declare an option whose variable is true or false.
# It accepts true, t, 1, false, f or 0, and is true without a value.
boolean_option() {
  option "$@"
  boolean_options+="$1 "
}

# path_option NAME DEFAULT HELP: declare an option that names a file or a directory.
path_option() {
  option "$@"
  path_options+="$1 "
}

# step_options NAME...: declare options that are only passed to the steps.
step_options() {
  local _name
  for _name; do
    option "$_name" "" "passed to the steps; empty selects their default"
  done
}

# config_option HELP DEFAULT...: declare --config, which may be repeated. $configs holds `--config FILE` for each.
config_option() {
  local _file
  option config "" "$1 (default: ${*:2})"
  for _file in "${@:2}"; do
    configs+=(--config "$_file")
  done
}

# Start the section of options that another recipe can inherit.
begin_experiment_options() {
  options_help+=$'\n\n'$experiment_heading
}

# inherit_options PROGRAM: accept PROGRAM's experiment options too, and collect them in the array $inherited_options.
inherit_options() {
  local _name
  inherited_help=$("$1" --help)
  inherited_help=${inherited_help#*"$experiment_heading"}
  for _name in $declared_options; do
    inherited_help=$(sed "/^  --${_name//_/-} /d" <<<"$inherited_help")
  done
}

print_help() {
  sed -n -e 1d -e '/^#/!q' -e 's/^# \{0,1\}//p' "$0"
  [ -z "$arguments_help" ] || printf '\nArguments:%s\n' "$arguments_help"
  printf '\nOptions:%s%s\n' "$options_help" "$inherited_help"
}

# set_option NAME VALUE: store VALUE, which was given on the command line.
set_option() {
  local _value=$2
  if [[ $boolean_options == *" $1 "* ]]; then
    case $_value in
      [Tt][Rr][Uu][Ee] | [Tt] | 1) _value=true ;;
      [Ff][Aa][Ll][Ss][Ee] | [Ff] | 0) _value=false ;;
      ?*) usage_error "--${1//_/-} must be true or false, got '$_value'" ;;
    esac
  elif [ "$1" = config ]; then
    [ -n "$_value" ] || return 0
    # shellcheck disable=SC2154 # config_option declares it
    [ -n "$config" ] || configs=()
    configs+=(--config "$_value")
  fi
  set_variable "$1" "$_value"
}

# parse_options ARGUMENT...: set the variable of each declared option and argument.
parse_options() {
  local _flag _name _argument_count=0
  while [ $# -gt 0 ]; do
    _flag=${1%%=*}
    _name=${_flag#--}
    _name=${_name//-/_}
    if [ "$1" = --help ] || [ "$1" = -h ]; then
      print_help
      exit 0
    elif [[ $_flag != --* && $_argument_count -lt ${#declared_arguments[@]} ]]; then
      set_variable "${declared_arguments[_argument_count]}" "$1"
      _argument_count=$((_argument_count + 1))
    elif [[ $_flag == --?* && $inherited_help == *$'\n'"  --${_name//_/-} "* ]]; then
      inherited_options+=("$1")
      if [[ $_flag == "$1" && $# -ge 2 && $2 != --* ]]; then
        inherited_options+=("$2")
        shift
      fi
    elif [[ $_flag != --* || $_name == *" "* || $declared_options != *" $_name "* ]]; then
      usage_error "expected an option from --help, got $_flag"
    elif [ "$_flag" != "$1" ]; then
      set_option "$_name" "${1#*=}"
    elif [[ $# -ge 2 && $2 != --* ]]; then
      set_option "$_name" "$2"
      shift
    elif [[ $boolean_options == *" $_name "* ]]; then
      set_option "$_name" true
    else
      usage_error "$_flag requires a value; see --help"
    fi
    shift
  done
  [ "$_argument_count" -eq ${#declared_arguments[@]} ] ||
    usage_error "<${declared_arguments[_argument_count]//_/-}> is missing; see --help"
}

# validate_option NAME REGEX EXPECTED: exit unless all of the option's value matches REGEX, which EXPECTED describes.
validate_option() {
  local _pattern="^($2)\$"
  [[ ${!1} =~ $_pattern ]] || usage_error "--${1//_/-} must be $3, got '${!1}'"
}

# reject_options REASON NAME...: exit if one of these options is set. REASON follows its name in the message.
reject_options() {
  local _name
  for _name in "${@:2}"; do
    [ -z "${!_name}" ] || usage_error "--${_name//_/-} $1"
  done
}
