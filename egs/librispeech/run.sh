#!/usr/bin/env bash
# Feature selection for GMM-UBM verification on LibriSpeech. Without --corpus it downloads 1 GB from OpenSLR.
#
# Stages: 0 download and prepare, 1 features, 2 VAD and CMVN, 3 rankings and front-end search, 4 UBM, 5 MAP,
# 6 scores, 7 sweep, 8 fused system, 9 report, 10 packaging. The results are exp/report.html and exp/system.
# The stages after 0 are those of sre05/run.sh.

# shellcheck disable=SC2154 # `option` sets these variables
set -e
recipe=$(CDPATH="" cd "$(dirname "$0")" && pwd)
. "$recipe/path.sh" --no-install
. "$SPKMI_ROOT/utils/recipe.sh"

path_option corpus "" "an unpacked LibriSpeech directory, instead of the download"
option mirror "" "base URL of the download, instead of https://www.openslr.org/resources"
path_option checksums "$recipe/conf/checksums" "table of the archives and their checksums"
option background "" "subsets for the rankings and the UBM, for prepare_librispeech"
option eval "" "subsets for the trials, for prepare_librispeech"
option gender "" "male, female or both, for prepare_librispeech"

begin_experiment_options
config_option "front-end settings, for make_feats; a later file overrides an earlier one" \
  "$SPKMI_EGS/sre05/conf/lfcc.conf" "$recipe/conf/lfcc.conf"
option band "" "telephone (the default, as in the paper), or wide for the full band of the 16 kHz audio"
inherit_options "$SPKMI_EGS/sre05/run.sh"
read_recipe_options "$@"
# The default settings are those of the telephone band.
[ "$band" != wide ] || [ -n "$config" ] || configs=()
start_recipe

download_directory=$work_dir/corpus
if [ "$stage" -gt 0 ] && [ -z "$corpus" ] && [ ! -d "$download_directory" ]; then
  without_source background eval gender
elif stage 0 "Prepare LibriSpeech" corpus background eval gender band; then
  if [ -z "$corpus" ]; then
    spkmi_require download pooch
    download_librispeech.py --mirror "$mirror" --background "$background" --eval "$eval" \
      "$checksums" "$download_directory"
  fi
  prepare_librispeech.py --background "$background" --eval "$eval" --gender "$gender" --band "$band" \
    "${corpus:-$download_directory}" "$data"
fi

continue_with "$SPKMI_EGS/sre05/run.sh" "${configs[@]}" --band "$band"
