#!/usr/bin/env bash
# Feature selection for GMM-UBM verification on NIST SRE05 1conv4w-1conv4w, with SRE04 as the background.
#
#   run.sh --sre04 DIR --sre05-train DIR --sre05-test DIR --keys DIR
#   run.sh --background DIR --enroll DIR --test DIR --trials FILE     (your own data directories)
#
# Stages: 0 prepare, 1 features, 2 VAD and CMVN, 3 rankings and front-end search, 4 UBM, 5 MAP,
# 6 scores and label audit, 7 sweep, 8 fused system, 9 report, 10 packaging, 11 NIST submissions.
# The results are exp/report.html and exp/system.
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

# After its title, each stage lists the options that its results depend on.

if has_data_directories; then
  if stage 0 "Validate your data" background enroll test trials own_feats allow_shared_speakers corpus_name; then
    prepare_own.py --background "$background" --enroll "$enroll" --test "$test" --trials "$trials" \
      --own-feats "$own_feats" --allow-shared-speakers "$allow_shared_speakers" --corpus-name "$corpus_name" "$data"
  fi
elif has_corpora; then
  if stage 0 "Prepare SRE04 and SRE05" sre04 sre05_train sre05_test keys gender drop_shared_speakers corpus_name; then
    prepare_sre.py --gender "$gender" --drop-shared-speakers "$drop_shared_speakers" --corpus-name "$corpus_name" \
      "$sre04" "$sre05_train" "$sre05_test" "$keys" "$data"
  fi
fi
resolve_feature_source

if stage 1 "Compute the features" config band channel skip_bad random_channel; then
  if [ -z "$feats_script" ] && [ "$check_room" != false ]; then
    [ "${stop_stage:-8}" -ge 8 ] && builds_fused_system=$best || builds_fused_system=false
    check_room.py --best "$builds_fused_system" --searched "$searched" --repeats "$repeats" "$data"
  fi
  # An input error does not end the loop, so that one run reports the bad recordings of all subsets.
  exit_status=0
  for subset in background enroll test; do
    if [ -n "$feats_script" ]; then
      import_feats.py --skip-bad "$skip_bad" \
        "scp:$data/$subset/$feats_script" "$data/$subset" "$data/${subset}_raw" || exit_status=$?
    else
      make_feats.py --nj "$nj" --cmd "$cmd" "${configs[@]}" --channel "$channel" --skip-bad "$skip_bad" \
        --random-channel "$random_channel" "$data/$subset" "$data/${subset}_raw" || exit_status=$?
    fi
    [ "$exit_status" -le 1 ] || break
  done
  [ "$exit_status" -eq 0 ] || exit "$exit_status"
fi

if stage 2 "Select the speech frames and normalise them" energy_column use_vad normalization; then
  for subset in background enroll test; do
    if [ "$use_vad" != false ] && { [ -z "$feats_script" ] || [ ! -f "$data/$subset/vad.scp" ]; }; then
      compute_vad.py --nj "$nj" --cmd "$cmd" --energy-column "$energy_column" "$data/${subset}_raw"
    fi
  done
  if [ "$normalization" = auto ]; then
    choose_normalization.py --use-vad "$use_vad" "$data/background_raw" "$exp/normalization"
  fi
  normalization_method=$(get_normalization_method)
  for subset in background enroll test; do
    normalize_feats.py --nj "$nj" --cmd "$cmd" --use-vad "$use_vad" --method "$normalization_method" \
      "$data/${subset}_raw" "$data/${subset}_norm"
  done
fi

if stage 3 "Rank the features on the background speakers" num_gauss num_iters seed systems searched; then
  rank_features.py --nj "$nj" --cmd "$cmd" --seed "$seed" "$data/background_norm" "$exp/selection/mrmr-60"
  [ -n "$feats_script" ] || rank_features.py --nj "$nj" --cmd "$cmd" --seed "$seed" \
    --columns expert "$data/background_norm" "$exp/selection/mrmr-50"

  train_ubm.py --nj "$nj" --cmd "$cmd" --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed" \
    "$data/background_norm" "$exp/full/ubm"
  rank_features.py --nj "$nj" --cmd "$cmd" --seed "$seed" \
    --criterion conditional --ubm "$exp/full/ubm" "$data/background_norm" "$exp/selection/conditional"

  for system in $added_systems; do
    if [ "$system" = pca ] || [ "$system" = lda ]; then
      fit_projection.py --nj "$nj" --cmd "$cmd" --seed "$seed" \
        --method "$system" "$data/background_norm" "$exp/selection/$system"
    else
      rank_features.py --nj "$nj" --cmd "$cmd" --seed "$seed" \
        --criterion "$system" "$data/background_norm" "$exp/selection/$system"
    fi
  done

  if [ "$searched" != false ]; then
    search_front_end.py --nj "$nj" "${configs[@]}" --normalization "$(get_normalization_method)" --seed "$seed" \
      --channel "$channel" --skip-bad "$skip_bad" --random-channel "$random_channel" --compress true \
      "$data/background" "$exp/searched"
  fi
  if has_searched_front_end; then
    "$recipe/local/rank_searched.sh" --nj "$nj" --cmd "$cmd" \
      --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed" "$data" "$exp"
  fi
fi

if stage 4 "Train the baseline's UBM" num_gauss num_iters seed; then
  train_ubm.py --nj "$nj" --cmd "$cmd" --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed" \
    --columns expert "$data/background_norm" "$exp/baseline/ubm"
fi

if stage 5 "Adapt the baseline's speaker models" relevance; then
  adapt_map.py --nj "$nj" --cmd "$cmd" --relevance "$relevance" \
    "$exp/baseline/ubm" "$data/enroll_norm" "$exp/baseline/models"
fi

if stage 6 "Score the baseline"; then
  score_trials.py --nj "$nj" --cmd "$cmd" --method "$method" \
    "$exp/baseline/models" "$data/test_norm" "$data/test/trials" "$exp/baseline/scores"
  compute_metrics.py "$data/test/trials" "$exp/baseline/scores"
  # NIST's key defines its task, so only other labels are audited.
  if [ ! -f "$data/.spkmi/prepare_sre.json" ]; then
    [ -f "$data/enroll/model2spk" ] && model2spk=$data/enroll/model2spk || model2spk=""
    audit_labels.py --nj "$nj" --model2spk "$model2spk" "$exp/baseline/ubm" \
      "$data/background_norm" "$data/enroll_norm" "$data/test_norm" "$data/test/trials" "$exp/audit"
  fi
fi

if stage 7 "Retrain and rescore for each feature count" \
  num_gauss num_iters relevance seed repeats systems searched dims warm_start; then
  ! has_searched_front_end || rankings+=" searched"
  sweep_features.py --nj "$nj" --cmd "$cmd" --num-gauss "$num_gauss" --num-iters "$num_iters" --seed "$seed" \
    --relevance "$relevance" --dims "$dims" --warm-start "$warm_start" --method "$method" \
    --repeats "$repeats" --systems "$rankings$added_systems" \
    "$data/background_norm" "$data/enroll_norm" "$data/test_norm" "$data/test/trials" "$exp"
fi

if [ "$best" != false ] && stage 8 "Build the fused system" \
  best_configs band ablation channel skip_bad random_channel num_gauss num_iters relevance seed; then
  "$recipe/local/build_best.sh" --nj "$nj" --cmd "$cmd" --band "$band" --front-ends "$best_configs" \
    --channel "$channel" --skip-bad "$skip_bad" --random-channel "$random_channel" \
    --num-gauss "$num_gauss" --num-iters "$num_iters" --relevance "$relevance" --seed "$seed" "$data" "$exp"
  if [ "$ablation" = true ]; then
    "$recipe/local/run_ablation.sh" --nj "$nj" --cmd "$cmd" \
      --channel "$channel" --skip-bad "$skip_bad" --random-channel "$random_channel" \
      --num-gauss "$num_gauss" --num-iters "$num_iters" --relevance "$relevance" --seed "$seed" "$data" "$exp"
  fi
fi

# The scripts of stage 8 list the systems that they built.
built_systems=""
if stage_is_current 8 && [ -f "$exp/best/systems" ]; then
  built_systems=$(cat "$exp/best/systems")
  [ "$ablation" != true ] || built_systems+=" $(cat "$exp/ablation/systems")"
fi

if stage 9 "Measure the speaker information, and write the report" best ablation random_channel; then
  "$recipe/local/measure_information.sh" --nj "$nj" --cmd "$cmd" "${configs[@]}" --band "$band" --channel "$channel" \
    --skip-bad "$skip_bad" --random-channel "$random_channel" --energy-column "$energy_column" --seed "$seed" \
    "$data" "$exp"
  information_names=information
  [ ! -f "$data/measured/utt2spk" ] || [ -n "$feats_script" ] || information_names+=" bands"
  stage_is_current 6 && [ -f "$exp/audit/audit.json" ] && audit=$exp/audit || audit=""
  [ "$normalization" = auto ] && normalization_choice=$exp/normalization || normalization_choice=""
  [ "$searched" != false ] && [ -f "$exp/searched/search.json" ] && search=$exp/searched || search=""
  report_selection.py --nj "$nj" --random-channel "$random_channel" --finished "$built_systems" \
    --front-end-search "$search" \
    --information "$information_names" --audit "$audit" --normalization-choice "$normalization_choice" "$data" "$exp"
fi

if [ -n "$built_systems" ] && [ -z "$feats_script" ] && stage 10 "Package the fused system for enroll and verify"; then
  package_system.py --nj "$nj" --cmd "$cmd" "$exp/best/scores" "$exp/system"
fi

if [ -f "$data/.spkmi/prepare_sre.json" ] && stage 11 "Write the NIST submissions"; then
  write_nist_submission.py "$data" "$exp/baseline/scores" "$exp/baseline/submission.txt"
  [ -z "$built_systems" ] || write_nist_submission.py "$data" "$exp/best/scores" "$exp/best/submission.txt"
fi

finish_recipe
