#!/usr/bin/env bash
# Build the fused verification system: a supervector subsystem for each front end, fused in <exp>/best/scores.
# <exp>/best/systems lists the systems, for report_selection --finished.

# shellcheck disable=SC2154 # `option` and `argument` set these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")/.." && pwd)
. "$recipe/path.sh"
. "$SPKMI_ROOT/utils/spkmi_options.sh"

argument data "directory with background/, enroll/ and test/"
argument exp "output directory for best/"
option front_ends "" "config files, separated by spaces (default: the band's, in conf/)"
option band telephone "telephone or wide"
step_options nj cmd channel skip_bad random_channel num_gauss num_iters relevance seed
parse_options "$@"

config_files=("$recipe/conf/linear.conf" "$recipe/conf/envelope.conf" "$recipe/conf/harmonics.conf")
[ "$band" != wide ] || config_files=("$recipe/conf/wide_linear.conf" "$recipe/conf/wide_envelope.conf")
[ -z "$front_ends" ] || read -r -a config_files <<<"$front_ends"

systems=best scores=()
if [ -f "$data/own_feats" ]; then
  # Imported features are the only available front end.
  "$recipe/local/score_supervectors.sh" --nj "$nj" --cmd "$cmd" --relevance "$relevance" \
    "$exp/full/ubm" "$data" norm "$exp/best/own"
  scores=("$exp/best/own/scores")
else
  for config_file in "${config_files[@]}"; do
    name=part$((${#scores[@]} + 1))
    "$recipe/local/train_front_end.sh" --nj "$nj" --cmd "$cmd" \
      --channel "$channel" --skip-bad "$skip_bad" --random-channel "$random_channel" \
      --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed" \
      "$config_file" "$data" "$name" "$exp/best/$name/ubm"
    "$recipe/local/score_supervectors.sh" --nj "$nj" --cmd "$cmd" --relevance "$relevance" \
      --random-room true --random-speed true "$exp/best/$name/ubm" "$data" "$name" "$exp/best/$name"
    scores+=("$exp/best/$name/scores")
    systems+=" best/$name"
  done
fi

model2spk=""
[ ! -f "$data/enroll/model2spk" ] || model2spk=$data/enroll/model2spk
# Normalised scores have a common scale, and with equal weights the EER does not depend on a fit to the trials.
calibrate_scores.py --equal-weights true --utt2spk "$data/test/utt2spk" --model2spk "$model2spk" \
  "$data/test/trials" "${scores[@]}" "$exp/best/scores"
compute_metrics.py "$data/test/trials" "$exp/best/scores"
echo "$systems" >"$exp/best/systems"
