#!/usr/bin/env bash
# Search for the best ratio of phoneme classes for speaker identification, on speechocean762.
# Without --corpus it downloads 0.5 GB from OpenSLR.
#
# Stages: 0 download, prepare and align, 1 classes and split, 2 frames, 3 baseline, 4 ratio search,
# 5 identification, 6 weighted frames, 7 fused system, 8 report, 9 packaging.
# The results are exp/report.html and exp/system.
# The stages after 0 are those of timit/run.sh.

# shellcheck disable=SC2154 # `option` sets these variables
set -e
recipe=$(CDPATH="" cd "$(dirname "$0")" && pwd)
. "$recipe/path.sh" --no-install
. "$SPKMI_ROOT/utils/recipe.sh"

path_option corpus "" "an unpacked speechocean762 directory, instead of the download"
option mirror "" "base URL of the download, instead of https://www.openslr.org/resources"
path_option checksums "$recipe/conf/checksums" "table of the archive and its checksum"
option subset "" "train or test, for prepare_speechocean"
path_option ctm "" "phone times, instead of forced alignment"

begin_experiment_options
config_option "front-end settings; a later file overrides an earlier one" \
  "$SPKMI_EGS/timit/conf/mfcc.conf" "$recipe/conf/mfcc.conf"
option channel "" "zero-based channel index, for audio with several channels"
boolean_option skip_bad "" "true treats unreadable recordings as having no speech"
option num_test 13 "maximum number of test sentences of each speaker"
# The paper tuned theta to 0.08 on TIMIT, so this recipe repeats that sweep on its corpus.
option thetas "0 0.08 0.16 0.32 0.5" "values of theta to search with, for search_ratio"
inherit_options "$SPKMI_EGS/timit/run.sh"
read_recipe_options "$@"
start_recipe

download_directory=$work_dir/corpus
if [ "$stage" -gt 0 ] && [ -z "$corpus" ] && [ ! -d "$download_directory" ]; then
  without_source subset
elif stage 0 "Prepare and align speechocean762" corpus subset channel skip_bad; then
  if [ -z "$corpus" ]; then
    spkmi_require download pooch
    download_speechocean.py --mirror "$mirror" "$checksums" "$download_directory"
  fi
  prepare_speechocean.py --subset "$subset" "${corpus:-$download_directory}" "$data"
  if [ -z "$ctm" ]; then
    spkmi_require align pocketsphinx
    align_phones.py --nj "$nj" --cmd "$cmd" --channel "$channel" --skip-bad "$skip_bad" \
      "$data/all" "$data/all/phones.ctm"
  fi
fi

continue_with "$SPKMI_EGS/timit/run.sh" "${configs[@]}" --ctm "$ctm" --channel "$channel" --skip-bad "$skip_bad" \
  --num-test "$num_test" --thetas "$thetas"
