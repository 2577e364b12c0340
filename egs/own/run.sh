#!/usr/bin/env bash
# Measure which features and phones identify your speakers, and train a verifier, from recordings or imported features.
#
#   run.sh --audio DIR     (speaker/[session/]file, in any format)
#   run.sh --data PATH     (a Kaldi data directory, or feature files: .npy, .csv, ARFF, HTK)
#   run.sh --audio DIR --metadata FILE     (any layout, with a table of paths and speakers; also for --data)
#
# Stages: 0 read and split, 1 features, 2 VAD and normalisation, 3 rankings and front-end search, 4 UBM, 5 MAP,
# 6 scores, 7 sweep, 8 fused system, 9 alignment and report, 10 packaging.
# The results are exp/report.html and, from audio, exp/system.
# The stages after 0 are those of sre05/run.sh. Stage 0 writes defaults for your data to data/options,
# and the command line overrides them.

# shellcheck disable=SC2154 # `option` sets these variables
set -e
recipe=$(CDPATH="" cd "$(dirname "$0")" && pwd)
. "$recipe/path.sh" --no-install
. "$SPKMI_ROOT/utils/recipe.sh"

path_option audio "" "a directory with a subdirectory of recordings for each speaker"
path_option data "" "a data directory with wav.scp, feats.scp, xvector.scp or ivector.scp, or feature files"
path_option metadata "" "a CSV or TSV with the columns path and speaker, and optionally session, text, gender and groups"
path_option trials "" "pairs of utterances or paths, as in VoxCeleb; the other speakers are the background"
path_option ctm "" "phone times, or a directory of TextGrids (default: those in your data, or a forced alignment)"
option eval_speakers "" "speakers for the trials, for split_speakers"
option enroll_seconds "" "speech for each model, for split_speakers"
option background_hours "" "maximum duration of the background, for split_speakers"
boolean_option use_sessions "" "false allows trials within a model's enrolment session"
boolean_option own_feats "" "false uses the wav.scp of a data directory that also has features"
boolean_option transposed "" "true if feature arrays have a column for each frame, false if a row"
option decimal_mark "" "point or comma, for feature tables with numbers such as 1,392"
option keep_columns "" "columns of feature tables that are features, whatever their names and values"
option drop_columns "" "columns of feature tables that are not features"
option corpus_name "" "name of the corpus in the report"

begin_experiment_options
option band "" "telephone or wide (default: detected from the audio)"
option channel "" "zero-based channel index, for audio with several channels (default: the one with speech)"
option energy_column "" "column of the log energy in your features, if they need a VAD"
option normalization "" "cmvn, cmn, warp, none or auto (default: cmvn for audio; for features, auto if they have sessions)"
boolean_option skip_bad "" "true skips unreadable recordings"
option seed "" "seed of the split, the UBMs, the front-end search and the shuffles"
inherit_options "$SPKMI_EGS/sre05/run.sh"
read_recipe_options "$@"

[ -z "$audio" ] || reject_options "cannot be combined with --audio" data
[ "$stage" -gt 0 ] || [ -n "$audio$data" ] || usage_error "--audio DIR or --data DIR is required; see --help"
[[ ! $audio$data -ef $work_dir/data ]] ||
  usage_error "the input $audio$data must not be this run's output directory. Pass another --work-dir."
start_recipe

import_options=(transposed decimal_mark keep_columns drop_columns)
source_options=(metadata trials ctm eval_speakers enroll_seconds background_hours use_sessions own_feats corpus_name
  band channel "${import_options[@]}")

# Succeed if --data is a Kaldi data directory, and not feature files to import.
is_data_directory() {
  local script
  for script in wav feats xvector ivector; do
    [ ! -f "$data/utt2spk" ] || [ ! -f "$data/$script.scp" ] || return 0
  done
  return 1
}

if [ -z "$audio$data" ]; then
  without_source "${source_options[@]}"
  # The record of stage 0 names its input, which is checked unless it has been removed.
  record=$absolute_work_dir/data/.spkmi/stages/0
  if [ -f "$record/options" ] && [ -e "$(sed -n -E 's/^--(audio|data) //p' "$record/options")" ]; then
    check_stage.py "$record"
  fi
elif stage 0 "Read and split your data" audio data skip_bad seed "${source_options[@]}"; then
  all_data=$work_dir/data/all
  if [ -n "$audio" ]; then
    reject_options "applies to feature files, and cannot be combined with --audio" "${import_options[@]}"
    prepare_folder.py --metadata "$metadata" --skip-bad "$skip_bad" "$audio" "$all_data"
  elif is_data_directory; then
    reject_options "applies to files, but $data is a data directory. Omit it." metadata "${import_options[@]}"
    all_data=$data
  else
    import_feats.py --metadata "$metadata" --skip-bad "$skip_bad" ${transposed:+--transposed "$transposed"} \
      ${decimal_mark:+--decimal-mark "$decimal_mark"} ${keep_columns:+--keep-columns "$keep_columns"} \
      ${drop_columns:+--drop-columns "$drop_columns"} "$data" "$all_data"
  fi
  split_speakers.py --nj "$nj" --cmd "$cmd" --trials "$trials" --eval-speakers "$eval_speakers" \
    --enroll-seconds "$enroll_seconds" --background-hours "$background_hours" --use-sessions "$use_sessions" \
    --own-feats "$own_feats" --corpus-name "$corpus_name" --band "$band" --channel "$channel" \
    --skip-bad "$skip_bad" --seed "$seed" "$all_data" "$work_dir/data"
  "$recipe/local/find_phones.sh" --ctm "$ctm" "$audio$data" "$all_data" "$work_dir/data"
fi

[ -f "$work_dir/data/options" ] || run_error "stage 0 has not run in $work_dir. Pass --audio or --data."
read -r -a data_options <"$work_dir/data/options"
[ -z "$energy_column" ] || data_options+=(--use-vad true --energy-column "$energy_column")
[ -z "$normalization" ] || data_options+=(--normalization "$normalization")
continue_with "$SPKMI_EGS/sre05/run.sh" "${data_options[@]}" --skip-bad "$skip_bad" --seed "$seed"
