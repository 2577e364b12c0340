#!/usr/bin/env bash
# Build one front end of the fused identification system, and its two subsystems: GMM-UBM in <output>/<name>, and NAP in
# <output>/<name>-nap. Each scores the search sentences and the tests.

# shellcheck disable=SC2154 # `option` and `argument` set these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")/.." && pwd)
. "$recipe/path.sh"
. "$SPKMI_ROOT/utils/spkmi_options.sh"

argument data "directory with all/, train/, test/ and train_grid/"
argument name "name of the front end"
argument output "directory with search_trials and test_trials"
option num_ceps 20 "number of cepstra, for make_feats"
step_options nj cmd channel skip_bad filter_scale num_filters low_freq frame_length num_gauss seed
parse_options "$@"

speech=$data/all_$name train=$data/train_$name gmm=$output/$name nap=$output/$name-nap
# The energy is excluded, because it encodes the recording level. Its derivative is included.
columns=0-$((num_ceps - 1)),$((num_ceps + 1))-$((2 * num_ceps + 1))

# The VAD's default of 2 drops a quarter of the speech, and 4 admits many pauses.
# There is no normalisation, because one sentence's mean carries much of the speaker information.
make_feats.py --nj "$nj" --cmd "$cmd" --config "$data/train_grid/front_end.conf" --use-energy true --delta-order 1 \
  --num-ceps "$num_ceps" --filter-scale "$filter_scale" --num-filters "$num_filters" --low-freq "$low_freq" \
  --frame-length "$frame_length" --channel "$channel" --skip-bad "$skip_bad" \
  --deviations 3 --normalization none "$data/all" "$speech"
subset_data.py --utterances "$data/train/utt2spk" "$speech" "$train"

train_ubm.py --nj "$nj" --cmd "$cmd" --num-gauss "$num_gauss" --seed "$seed" --columns "$columns" "$train" "$gmm/ubm"
adapt_map.py --nj "$nj" --cmd "$cmd" "$gmm/ubm" "$train" "$gmm/models"
for subset in search test; do
  score_trials.py --nj "$nj" --cmd "$cmd" \
    "$gmm/models" "$speech" "$output/${subset}_trials" "$gmm/${subset}_scores"
done
pick_speakers.py "$gmm/test_scores" "$data/test" "$gmm"

# One sentence has enough frames only for a small supervector. A speaker's sentences differ mainly in their words.
train_ubm.py --nj "$nj" --cmd "$cmd" --num-gauss 32 --seed "$seed" --columns "$columns" "$train" "$nap/ubm"
adapt_map.py --nj "$nj" --cmd "$cmd" "$nap/ubm" "$train" "$nap/models"
fit_sessions.py --nj "$nj" --cmd "$cmd" --num-directions 80 "$nap/ubm" "$train" "$nap/sessions"
for subset in search test; do
  score_trials.py --nj "$nj" --cmd "$cmd" --method cosine --sessions "$nap/sessions" \
    "$nap/models" "$speech" "$output/${subset}_trials" "$nap/${subset}_scores"
done
