#!/usr/bin/env bash
# Build the fused identification system in <exp>/best, and the intermediate systems adapted, linear, mel and fused.

# shellcheck disable=SC2154 # `option` and `argument` set these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")/.." && pwd)
. "$recipe/path.sh"
. "$SPKMI_ROOT/utils/spkmi_options.sh"

argument data "directory with all/, train/, search/, test/, train_grid/ and test_grid/"
argument exp "output directory for best/"
option num_gauss 256 "Gaussians in the larger UBMs"
step_options nj cmd channel skip_bad seed
parse_options "$@"

best=$exp/best

# fuse_subsystems OUTPUT SUBSYSTEM...: fit the fusion on the search sentences, and identify the tests with it.
fuse_subsystems() {
  local output=$1 subsystem search_scores=() test_scores=()
  for subsystem in "${@:2}"; do
    search_scores+=("$best/$subsystem/search_scores")
    test_scores+=("$best/$subsystem/test_scores")
  done
  calibrate_scores.py --utt2spk "$data/search/utt2spk" "$best/search_trials" \
    "${search_scores[@]}" "$output/search_scores"
  calibrate_scores.py --like "$output/search_scores" "$best/test_trials" "${test_scores[@]}" "$output/test_scores"
  pick_speakers.py "$output/test_scores" "$data/test" "$output"
}

# The baseline's frames, with models that are adapted from a UBM.
train_ubm.py --nj "$nj" --cmd "$cmd" --num-gauss "$num_gauss" --seed "$seed" "$data/train_grid" "$best/adapted/ubm"
adapt_map.py --nj "$nj" --cmd "$cmd" "$best/adapted/ubm" "$data/train_grid" "$best/adapted/models"
identify.py --nj "$nj" --cmd "$cmd" "$best/adapted/models" "$data/test_grid" "$best/adapted"

for subset in search test; do
  make_trials.py --same-gender false "$data/train" "$data/$subset" "$best/${subset}_trials"
done

"$recipe/local/build_subsystems.sh" --nj "$nj" --cmd "$cmd" --channel "$channel" --skip-bad "$skip_bad" \
  --num-gauss "$num_gauss" --seed "$seed" \
  --num-ceps 40 --filter-scale linear --num-filters 48 "$data" linear "$best"
"$recipe/local/build_subsystems.sh" --nj "$nj" --cmd "$cmd" --channel "$channel" --skip-bad "$skip_bad" \
  --num-gauss "$num_gauss" --seed "$seed" \
  --num-ceps 28 --filter-scale mel --num-filters 32 --low-freq 0 --frame-length 16 "$data" mel "$best"

fuse_subsystems "$best/fused" linear mel
fuse_subsystems "$best" linear linear-nap mel mel-nap
