#!/usr/bin/env bash
# Score supervectors by cosine, with NAP and adaptive s-norm, in <output>/scores.

# shellcheck disable=SC2154 # `option` and `argument` set these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")/.." && pwd)
. "$recipe/path.sh"
. "$SPKMI_ROOT/utils/spkmi_options.sh"

argument ubm "output directory of train_ubm"
argument data "directory with background_<name>/, enroll_<name>/, test_<name>/ and test/trials"
argument name "suffix of those data directories"
argument output "output directory"
boolean_option random_room false "true also fits NAP on the background with random reverberation"
boolean_option random_speed false "true adds random speed perturbation to the cohort"
step_options nj cmd relevance
parse_options "$@"

fit_sessions.py --nj "$nj" --cmd "$cmd" --relevance "$relevance" --random-room "$random_room" \
  "$ubm" "$data/background_$name" "$output/sessions"
adapt_map.py --nj "$nj" --cmd "$cmd" --relevance "$relevance" "$ubm" "$data/enroll_$name" "$output/models"
score_trials.py --nj "$nj" --cmd "$cmd" --method cosine --sessions "$output/sessions" \
  --cohort "$data/background_$name" --random-speed "$random_speed" \
  "$output/models" "$data/test_$name" "$data/test/trials" "$output/raw_scores"
# An augmented cohort has more voices near any one speaker.
num_closest=""
[ "$random_speed" != true ] || num_closest=600
normalize_scores.py --num-closest "$num_closest" "$output/raw_scores" "$output/scores"
