#!/usr/bin/env bash
# Build one front end of the fused system: speech frames in <data>/SUBSET_<name>, and their UBM in <ubm>.
# The subsets are background, enroll and test.

# shellcheck disable=SC2154 # `option` and `argument` set these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")/.." && pwd)
. "$recipe/path.sh"
. "$SPKMI_ROOT/utils/spkmi_options.sh"

argument front_end "options of make_feats, as in conf/linear.conf"
argument data "directory with background/, enroll/ and test/"
argument name "suffix of the new data directories"
argument ubm "output directory of the UBM"
option deviations 4 "for compute_vad; the paper's 2 drops half of the speech"
option normalization cmvn "the --method of normalize_feats"
option num_gauss "" "Gaussians in the UBM (default: 256)"
step_options nj cmd filter_scale channel skip_bad random_channel num_iters seed
parse_options "$@"

for subset in background enroll test; do
  make_feats.py --nj "$nj" --cmd "$cmd" --config "$front_end" --filter-scale "$filter_scale" \
    --channel "$channel" --skip-bad "$skip_bad" --random-channel "$random_channel" \
    --deviations "$deviations" --normalization "$normalization" --compress true "$data/$subset" "$data/${subset}_$name"
done

train_ubm.py --nj "$nj" --cmd "$cmd" --num-gauss "${num_gauss:-256}" --num-iters "$num_iters" --seed "$seed" \
  "$data/background_$name" "$ubm"
