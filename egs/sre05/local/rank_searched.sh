#!/usr/bin/env bash
# Extract the front end that search_front_end wrote to <exp>/searched, and rank its features in
# <exp>/selection/searched. Links there tell sweep_features to use these features.

# shellcheck disable=SC2154 # `option` and `argument` set these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")/.." && pwd)
. "$recipe/path.sh"
. "$SPKMI_ROOT/utils/spkmi_options.sh"

argument data "directory with background/, enroll/ and test/"
argument exp "experiment directory"
step_options nj cmd num_gauss num_iters seed
parse_options "$@"

# The empty options leave the VAD and the normalisation to the config file.
"$recipe/local/train_front_end.sh" --nj "$nj" --cmd "$cmd" --deviations "" --normalization "" \
  --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed" \
  "$exp/searched/front_end.conf" "$data" searched "$exp/searched/ubm"

rank_features.py --nj "$nj" --cmd "$cmd" --seed "$seed" \
  --criterion conditional --ubm "$exp/searched/ubm" "$data/background_searched" "$exp/selection/searched"

absolute_data=$(CDPATH="" cd "$data" && pwd)
for subset in background enroll test; do
  ln -sfn "$absolute_data/${subset}_searched" "$exp/selection/searched/$subset"
done
