#!/usr/bin/env bash
# Write <data>/phones.ctm from the first usable one of: --ctm, the source's phones.ctm, and its TextGrid or .PHN files.
# Only an error in --ctm is fatal, because verification does not require phones. Without phone times, stage 9 aligns
# any transcripts.

# shellcheck disable=SC2154 # `option` and `argument` set these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")/.." && pwd)
. "$recipe/path.sh"
. "$SPKMI_ROOT/utils/spkmi_options.sh"

argument source "the user's input directory"
argument all_data "data directory of <source>"
argument data "directory with measured/"
option ctm "" "a CTM, or a directory of TextGrid or .PHN files"
parse_options "$@"

converted=$data/phones/converted.ctm aligned=$data/phones/aligned.ctm phones=$data/phones.ctm
if [ -e "$phones" ] && ! cmp -s "$phones" "$converted" && ! cmp -s "$phones" "$aligned"; then
  usage_error "$phones exists and was not written by this recipe. Move it, and pass it with --ctm to use it."
fi

# install_and_exit CTM: copy CTM to $phones atomically, and exit.
install_and_exit() {
  cp "$1" "$phones.partial" && mv "$phones.partial" "$phones"
  exit
}

if [ -n "$ctm" ]; then
  convert_alignment.py "$all_data" "$ctm" "$converted"
  install_and_exit "$converted"
elif [ -f "$source/phones.ctm" ]; then
  convert_alignment.py "$all_data" "$source/phones.ctm" "$converted" && install_and_exit "$converted"
elif [ -n "$(find -L "$source" \( -iname '*.textgrid' -o -iname '*.phn' \) -print -quit 2>/dev/null)" ]; then
  convert_alignment.py "$all_data" "$source" "$converted" && install_and_exit "$converted"
fi
rm -f "$phones"
[ -f "$data/measured/text" ] ||
  echo "${0##*/}: there are no usable phone times or transcripts, so the report has no section on phones"
