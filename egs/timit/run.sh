#!/usr/bin/env bash
# Search for the best ratio of phoneme classes for speaker identification, on TIMIT.
#
#   run.sh --timit DIR
#   run.sh --own-data DIR [--ctm FILE]     (your own data directory)
#
# Stages: 0 prepare, 1 classes and split, 2 frames, 3 baseline, 4 ratio search, 5 identification,
# 6 weighted frames, 7 fused system, 8 report, 9 packaging. The results are exp/report.html and exp/system.
# An empty option selects the default that its step's --help shows.

# shellcheck disable=SC2154 # local/options.sh declares these variables
set -e
recipe=$(CDPATH="" cd "$(dirname "$0")" && pwd)
. "$recipe/path.sh" --no-install
. "$SPKMI_ROOT/utils/recipe.sh"
. "$recipe/local/options.sh"
read_recipe_options "$@"
resolve_options
start_recipe
phones=${ctm:-$data/all/phones.ctm}

# After its title, each stage lists the options that its results depend on.

if [ -n "$timit" ]; then
  if stage 0 "Prepare TIMIT" timit corpus_name; then
    prepare_timit.py --corpus-name "$corpus_name" "$timit" "$data"
  fi
elif [ -n "$own_data" ]; then
  if stage 0 "Validate your data" own_data corpus_name channel skip_bad; then
    prepare_own.py --corpus-name "$corpus_name" --all "$own_data" "$data"
    # If --own-data is data/all, a phones.ctm with .unaligned beside it is from align_phones, and may be stale.
    if [ -z "$ctm" ] && { [ ! -f "$own_data/phones.ctm" ] || [ -f "$phones.unaligned" ]; }; then
      spkmi_require align pocketsphinx
      align_phones.py --nj "$nj" --cmd "$cmd" --channel "$channel" --skip-bad "$skip_bad" "$data/all" "$phones"
    fi
  fi
fi

if stage 1 "Count the classes and split the sentences" \
  ctm config classes channel skip_bad num_train num_search num_test seed; then
  count_classes.py --nj "$nj" --cmd "$cmd" "${configs[@]}" --classes "$classes" --channel "$channel" \
    --skip-bad "$skip_bad" --ctm "$phones" "$data/all" "$exp/classes"
  split_sentences.py --num-train "$num_train" --num-search "$num_search" --num-test "$num_test" --seed "$seed" \
    --ctm "$phones" "$data/all" "$data"
fi

if stage 2 "Compute the fixed-rate frames" config classes channel skip_bad; then
  for subset in train test; do
    sample_frames.py --nj "$nj" --cmd "$cmd" "${configs[@]}" --classes "$classes" --channel "$channel" \
      --skip-bad "$skip_bad" "$data/$subset" "$data/${subset}_grid"
  done
fi

if stage 3 "Train and test the baseline" num_gauss num_iters seed; then
  train_speaker_gmms.py --nj "$nj" --cmd "$cmd" --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed" \
    "$data/train_grid" "$exp/baseline/models"
  identify.py --nj "$nj" --cmd "$cmd" "$exp/baseline/models" "$data/test_grid" "$exp/baseline"
fi

if stage 4 "Search for the best ratio" config classes channel skip_bad num_gauss num_iters seed iterations thetas; then
  search_ratio.py --nj "$nj" --cmd "$cmd" "${configs[@]}" --classes "$classes" --channel "$channel" \
    --skip-bad "$skip_bad" --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed" \
    --iterations "$iterations" --thetas "$thetas" "$data/train" "$data/search" "$exp/search"
fi

if stage 5 "Identify with and without the ratio" config classes channel skip_bad num_gauss num_iters seed repeats; then
  evaluate_ratio.py --nj "$nj" --cmd "$cmd" "${configs[@]}" --classes "$classes" --channel "$channel" \
    --skip-bad "$skip_bad" --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed" \
    --repeats "$repeats" "$data/train" "$data/test" "$exp/search" "$exp/test"
fi

if [[ $systems == *weighted* ]] && stage 6 "Weight the baseline's test frames" \
  ctm classes channel skip_bad num_regions num_gauss num_iters seed repeats; then
  "$recipe/local/weight_frames.sh" --nj "$nj" --cmd "$cmd" --classes "$classes" --channel "$channel" \
    --skip-bad "$skip_bad" --num-regions "$num_regions" --num-gauss "$num_gauss" --num-iters "$num_iters" \
    --seed "$seed" --repeats "$repeats" "$phones" "$data" "$exp"
fi

if [[ $systems == *best* ]] && stage 7 "Build the fused system" channel skip_bad ubm_gauss seed; then
  "$recipe/local/build_best.sh" --nj "$nj" --cmd "$cmd" --channel "$channel" --skip-bad "$skip_bad" \
    --num-gauss "$ubm_gauss" --seed "$seed" "$data" "$exp"
fi

built_systems=""
if stage_is_current 6 && [ -d "$exp/weighted" ]; then built_systems+=" weighted"; fi
if stage_is_current 7 && [ -d "$exp/best" ]; then
  built_systems+=" best/adapted best/linear best/mel best/fused best"
fi

if stage 8 "Measure the speaker information, and write the report" systems; then
  make_feats.py --nj "$nj" --cmd "$cmd" --config "$data/train_grid/front_end.conf" --channel "$channel" \
    --skip-bad "$skip_bad" "$data/all" "$data/all_whole"
  measure_information.py --nj "$nj" --cmd "$cmd" --seed "$seed" --allow-too-little true --classes "$classes" \
    --ctm "$phones" "$data/all_whole" "$exp/information"
  report_ratio.py --information information --systems "$built_systems" "$data" "$exp"
fi

if [[ $built_systems == *best ]] && stage 9 "Package the fused system for enroll and recognize"; then
  package_system.py --nj "$nj" --cmd "$cmd" "$exp/best/search_scores" "$exp/system"
fi

finish_recipe
