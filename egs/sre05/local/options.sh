# shellcheck shell=bash
# The options of run.sh, their validation, and the settings that are derived from them. run.sh sources this file.
# shellcheck disable=SC2034,SC2154 # `option` sets these variables, and run.sh reads the derived ones

path_option sre04 "" "LDC2006S44"
path_option sre05_train "" "LDC2011S01"
path_option sre05_test "" "LDC2011S04"
path_option keys "" "directory with the keys, speaker_list, any errata, and the .ndx if the corpus has none"
option gender "" "male, female or both; the default is male, as in the paper"
boolean_option drop_shared_speakers "" "true drops evaluation speakers from the background"
path_option background "" "your data directory for the rankings and the UBM"
path_option enroll "" "your data directory of enrolment utterances"
path_option test "" "your data directory of test utterances"
path_option trials "" "your trials: pairs of model and utterance, or VoxCeleb's pairs of paths"
boolean_option own_feats "" "true uses your directories' feats.scp and vad.scp, even if they have audio"
boolean_option allow_shared_speakers "" "true if equal ids in your background and evaluation are different speakers"
option corpus_name "" "name of the corpus in the report"

begin_experiment_options
config_option "front-end settings, for make_feats; a later file overrides an earlier one" "$recipe/conf/lfcc.conf"
option band "" "telephone (the default, as in the paper), or wide for 16 kHz audio"
option channel "" "zero-based channel index, for audio with several channels"
option energy_column "" "column of the log energy in imported features, for compute_vad"
boolean_option use_vad "" "false uses every frame of imported features"
option normalization "" "normalisation of each recording's features: cmvn (the default), cmn, warp, none, or auto"
boolean_option skip_bad "" "true treats unreadable recordings as having no speech"
boolean_option random_channel "" "true applies a different random filter to each recording, for make_feats"
option num_gauss "" "Gaussians in each UBM, for train_ubm; the fused system's default is half the others'"
option num_iters "" "passes of EM over all frames, for train_ubm (default: stochastic EM on random batches)"
option relevance "" "MAP relevance factor, for adapt_map"
option seed "" "seed of the UBMs, the front-end search, the shuffles and the random control"
option repeats "" "UBM seeds over which each point of the sweep is averaged, for sweep_features (default: 3)"
option dims "" "feature counts to evaluate, as in \"24 34 42\", or all; for sweep_features"
boolean_option warm_start "" "true initialises each UBM from the next larger one, for sweep_features"
option systems "" "systems to add: any of forward, relevance, random, pca and lda, or all"
boolean_option searched true "false skips the system searched: the ranking of a front end selected on the background"
boolean_option best true "false skips the fused system and its packaging"
option best_configs "" "the fused system's front-end files, separated by spaces (default: the band's, in sre05's conf/)"
boolean_option ablation false "true also runs the systems between the baseline and the fused system, and alternatives"
boolean_option check_room true "false skips the check of free disk space"

has_data_directories() {
  [ -n "$background$enroll$test$trials" ]
}

has_corpora() {
  [ -n "$sre04" ] && [ -n "$sre05_train" ] && [ -n "$sre05_test" ] && [ -n "$keys" ]
}

validate_data_source() {
  if has_data_directories; then
    reject_options "applies to the NIST corpora, and cannot be combined with your data directories" \
      sre04 sre05_train sre05_test keys gender
  elif has_corpora; then
    return
  elif [ "$stage" -gt 0 ]; then
    without_source sre04 sre05_train sre05_test keys gender drop_shared_speakers own_feats corpus_name
  else
    usage_error "this recipe requires licensed corpora. egs/librispeech/run.sh runs the same experiment on a free one.
  --sre04 DIR        LDC2006S44, from https://catalog.ldc.upenn.edu/LDC2006S44
  --sre05-train DIR  LDC2011S01, from https://catalog.ldc.upenn.edu/LDC2011S01
  --sre05-test DIR   LDC2011S04, from https://catalog.ldc.upenn.edu/LDC2011S04
  --keys DIR         sre04_key-v2.txt.gz and sre05-key-v7b.txt.gz, from https://www.openslr.org/10,
                     speaker_list.tgz, from https://www.openslr.org/15,
                     and NIST's 1conv4w-1conv4w.ndx if the corpus has none"
  fi
}

# Set $added_systems to the words of --systems that do not run by default.
resolve_systems() {
  local system optional_systems="forward relevance random pca lda"
  added_systems=""
  [ "$systems" != all ] || systems=$optional_systems
  for system in ${systems//,/ }; do
    if [[ " $optional_systems " == *" $system "* ]]; then
      added_systems+=" $system"
    elif [[ " baseline full mrmr-60 mrmr-50 conditional searched best " != *" $system "* ]]; then
      usage_error "--systems must be all, or any of $optional_systems, got '$system'"
    fi
  done
}

# Validate the options before any stage runs, and set $added_systems and $configs.
resolve_options() {
  resolve_systems
  validate_option dims 'all|[0-9, ]*' 'feature counts, as in "24 34 42", or all'
  validate_option repeats '([1-9][0-9]*)?' "a positive integer"
  validate_option band '(telephone|wide)?' "telephone or wide"
  validate_option normalization '(cmvn|cmn|warp|none|auto)?' "cmvn, cmn, warp, none or auto"
  if [ "$ablation" = true ]; then
    reject_options "cannot be combined with --ablation, which varies the default front ends" best_configs
    validate_option band '(telephone)?' "telephone with --ablation"
    validate_option best '(true)?' "true with --ablation"
  fi
  validate_data_source
  if [ "$band" = wide ]; then
    [ -n "$config" ] || configs=()
    configs=(--config "$recipe/conf/wide_lfcc.conf" "${configs[@]}")
  fi
}

# After stage 0, set $feats_script (empty for audio), $rankings, $searched and the scoring $method.
# For imported features, data/own_feats holds the name of their script file, and "frames" or "vectors".
resolve_feature_source() {
  local feature_type
  feats_script="" method="" rankings="mrmr-60 mrmr-50 conditional"
  if [ ! -f "$data/own_feats" ]; then
    [ "$use_vad" != false ] || usage_error "--use-vad false requires imported features, got audio"
    return
  fi
  reject_options "applies to audio, and this run uses imported features. Omit it." \
    config band best_configs channel random_channel
  read -r feats_script feature_type <"$data/own_feats" || run_error "an earlier spkmi wrote $data; rerun from --stage 0"
  rankings="mrmr-60 conditional" searched=false
  if [ "$feature_type" = vectors ]; then
    validate_option normalization '(none|auto)?' "none for vectors, which it would set to zero"
    # One Gaussian only centres and scales the vectors, so each vector is its supervector.
    num_gauss=1 method=cosine use_vad=false normalization=none
  fi
}

# After stage 2, print the method of normalize_feats, which --normalization auto leaves to choose_normalization.
get_normalization_method() {
  if [ "$normalization" = auto ]; then cat "$exp/normalization/method"; else echo "$normalization"; fi
}

# After search_front_end, succeed if the system "searched" exists. A skipped search writes no config file.
has_searched_front_end() {
  [ "$searched" != false ] && [ -f "$exp/searched/front_end.conf" ]
}
