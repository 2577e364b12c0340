#!/usr/bin/env bash
# Score the systems between the verification baseline and the fused system, and alternatives, in <exp>/ablation/NAME.
# Requires the baseline and build_best.sh. <exp>/ablation/systems lists the systems, for report_selection --finished.

# shellcheck disable=SC2154 # `option` and `argument` set these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")/.." && pwd)
. "$recipe/path.sh"
. "$SPKMI_ROOT/utils/spkmi_options.sh"

argument data "directory with the recipe's data directories"
argument exp "directory with baseline/ and best/"
step_options nj cmd channel skip_bad random_channel num_gauss num_iters relevance seed
parse_options "$@"

ablation=$exp/ablation systems=()
train_front_end=("$recipe/local/train_front_end.sh" --nj "$nj" --cmd "$cmd" --channel "$channel" --skip-bad "$skip_bad"
  --random-channel "$random_channel" --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed")
score_supervectors=("$recipe/local/score_supervectors.sh" --nj "$nj" --cmd "$cmd" --relevance "$relevance")

# The likelihood ratio costs a pass over the frames for each cohort model, so its cohort is small.
score_trials.py --nj "$nj" --cmd "$cmd" --cohort "$data/background_norm" --num-pieces 200 --cohort-pairs true \
  "$exp/baseline/models" "$data/test_norm" "$data/test/trials" "$ablation/raw_scores"
for method in z t zt s as; do
  normalize_scores.py --method "$method" --num-closest 60 "$ablation/raw_scores" "$ablation/$method-norm/scores"
  systems+=("ablation/$method-norm")
done

score_trials.py --nj "$nj" --cmd "$cmd" --cohort "$data/background_norm" --method cosine \
  "$exp/baseline/models" "$data/test_norm" "$data/test/trials" "$ablation/cosine/raw_scores"
normalize_scores.py "$ablation/cosine/raw_scores" "$ablation/cosine/scores"
systems+=(ablation/cosine)

"${score_supervectors[@]}" "$exp/baseline/ubm" "$data" norm "$ablation/nap"
systems+=(ablation/nap)

# The remaining systems require audio.
if [ ! -f "$data/own_feats" ]; then
  "${train_front_end[@]}" --deviations 2 "$recipe/conf/linear.conf" "$data" wide "$exp/best/wide/ubm"
  "${score_supervectors[@]}" "$exp/best/wide/ubm" "$data" wide "$ablation/wide-band"
  systems+=(ablation/wide-band)

  "${score_supervectors[@]}" "$exp/best/part1/ubm" "$data" part1 "$ablation/more-speech"
  systems+=(ablation/more-speech)

  "${score_supervectors[@]}" --random-room true "$exp/best/part1/ubm" "$data" part1 "$ablation/rooms"
  systems+=(ablation/rooms)

  "${train_front_end[@]}" --filter-scale mel "$recipe/conf/linear.conf" "$data" mel "$exp/best/mel/ubm"
  "${score_supervectors[@]}" --random-room true --random-speed true \
    "$exp/best/mel/ubm" "$data" mel "$ablation/mel"
  systems+=(ablation/mel)

  "${train_front_end[@]}" --normalization warp "$recipe/conf/linear.conf" "$data" warp "$exp/best/warp/ubm"
  "${score_supervectors[@]}" --random-room true --random-speed true \
    "$exp/best/warp/ubm" "$data" warp "$ablation/warping"
  systems+=(ablation/warping)

  "${score_supervectors[@]}" --relevance 4 --random-room true --random-speed true \
    "$exp/best/part1/ubm" "$data" part1 "$ablation/relevance-4"
  systems+=(ablation/relevance-4)
fi

echo "${systems[*]}" >"$ablation/systems"
