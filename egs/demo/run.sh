#!/usr/bin/env bash
# Synthesise small corpora in the layouts of SRE04/05 and TIMIT, and run the verification and identification recipes.
# Nothing is downloaded. The figures show that spkmi works, and do not predict results on real speech.
#
# The stages are those of egs/sre05 and egs/timit. The results are exp/report.html and timit/exp/report.html.

# shellcheck disable=SC2154 # `option` sets these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")" && pwd)
. "$recipe/path.sh" --no-install
. "$SPKMI_ROOT/utils/recipe.sh"

option study both "verification (or 1), identification (or 2), or both"
option num_gauss 64 "Gaussians in the verification UBM"
option dims "" "feature counts to evaluate, as in \"24 34 42\", or all"
option systems "" "systems to add: any of forward, relevance, random, pca and lda, or all"
boolean_option best true "false skips the fused system of each recipe"
boolean_option ablation false "true also runs the systems between the verification baseline and the fused system"
option iterations 40 "Nelder-Mead iterations of the identification recipe's ratio search"
option repeats "" "UBM seeds for each point of the sweep, and repetitions of the identification recipe's final test"
read_recipe_options "$@"
validate_option study 'verification|1|identification|2|both' "verification, identification, 1, 2 or both"
spkmi_require

corpus_name="Synthetic voices (not real speech)"

run_verification() {
  local corpus=$work_dir/corpus/sre
  [ "$stage" -gt 0 ] || synthesize_sre.py "$corpus"
  "$SPKMI_EGS/sre05/run.sh" --stage "$stage" --stop-stage "$stop_stage" --force "$force" --nj "$nj" --cmd "$cmd" \
    --num-gauss "$num_gauss" --dims "$dims" --repeats "$repeats" --systems "$systems" --best "$best" \
    --ablation "$ablation" --work-dir "$work_dir" --corpus-name "$corpus_name" --gender both \
    --sre04 "$corpus/sre04" --sre05-train "$corpus/sre05_train" --sre05-test "$corpus/sre05_test" --keys "$corpus/keys"
}

run_identification() {
  local corpus=$work_dir/corpus/timit identification_systems="weighted best"
  [ "$best" != false ] || identification_systems=weighted
  [ "$stage" -gt 0 ] || synthesize_timit.py "$corpus"
  "$SPKMI_EGS/timit/run.sh" --stage "$stage" --stop-stage "$stop_stage" --force "$force" --nj "$nj" --cmd "$cmd" \
    --iterations "$iterations" --repeats "$repeats" --systems "$identification_systems" \
    --work-dir "$work_dir/timit" --corpus-name "$corpus_name" --timit "$corpus"
}

if [[ $study =~ ^(verification|1)$ ]]; then
  run_verification
elif [ "$study" != both ]; then
  run_identification
elif [ -n "$nj" ]; then
  run_verification
  run_identification
else
  # Most steps are too short to use several cores, so the recipes run at the same time. Unlike a background job,
  # a pipeline receives Ctrl-C. The pipe buffers the second recipe's output until the first has finished.
  run_identification 2>&1 | {
    run_verification </dev/null
    cat
  }
fi
