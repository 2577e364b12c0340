#!/usr/bin/env bash
# Weight the baseline's test frames, with and without phone labels, in <exp>/weighted.

# shellcheck disable=SC2154 # `option` and `argument` set these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")/.." && pwd)
. "$recipe/path.sh"
. "$SPKMI_ROOT/utils/spkmi_options.sh"

argument ctm "phone times"
argument data "directory with train/, search/, test/ and train_grid/"
argument exp "directory with baseline/models"
option num_regions 128 "Gaussians that replace the phone labels"
step_options nj cmd channel skip_bad classes num_gauss num_iters seed repeats
parse_options "$@"

weighted=$exp/weighted

# The paper's front end, on every frame and without phone labels.
for subset in train search test; do
  make_feats.py --nj "$nj" --cmd "$cmd" --config "$data/train_grid/front_end.conf" \
    --channel "$channel" --skip-bad "$skip_bad" "$data/$subset" "$data/${subset}_whole"
done

train_ubm.py --nj "$nj" --cmd "$cmd" --num-gauss "$num_regions" --seed "$seed" "$data/train_whole" "$weighted/regions"
fit_weights.py --nj "$nj" --cmd "$cmd" --classes "$classes" \
  "$exp/baseline/models" "$weighted/regions" "$data/train_whole" "$data/search_whole" "$ctm" "$weighted/weights"
identify.py --nj "$nj" --cmd "$cmd" --weights "$weighted/weights" \
  "$exp/baseline/models" "$data/test_whole" "$weighted/label-free"
evaluate_weights.py --nj "$nj" --cmd "$cmd" --classes "$classes" \
  --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed" --repeats "$repeats" \
  "$data/train_grid" "$weighted/regions" "$data/train_whole" "$data/search_whole" "$ctm" "$data/test_whole" "$weighted"
