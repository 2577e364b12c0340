# shellcheck shell=bash
# The options of run.sh and their validation. run.sh sources this file.
# shellcheck disable=SC2154 # `option` sets these variables

path_option timit "" "LDC93S1, or any directory above the speakers' directories"
path_option own_data "" "your data directory, with phones.ctm or with text to align"
path_option ctm "" "phone times of your data, instead of its phones.ctm or an alignment"
option corpus_name "" "name of the corpus in the report"

begin_experiment_options
config_option "front-end settings; a later file overrides an earlier one" "$recipe/conf/mfcc.conf"
option channel "" "zero-based channel index, for audio with several channels"
boolean_option skip_bad "" "true treats unreadable recordings as having no speech"
path_option classes "$recipe/conf" "a file with the class of each phone, or a directory with the four tables"
option num_train "" "training sentences of each speaker, for split_sentences"
option num_search "" "search sentences of each speaker, for split_sentences"
option num_test "" "test sentences of each speaker, for split_sentences"
option num_gauss "" "Gaussians for each speaker, for train_speaker_gmms"
option num_iters "" "EM iterations, for train_speaker_gmms"
option iterations "" "Nelder-Mead iterations, for search_ratio"
option thetas "" "values of theta to search with, as in \"0 0.08 0.5\", for search_ratio"
option repeats "" "repetitions of the final test, for evaluate_ratio"
option systems "weighted best" "systems to add to the paper's: weighted, best (the fused system), or none"
option num_regions 128 "Gaussians that replace the phone labels in the weighted system"
option ubm_gauss 256 "Gaussians in the larger UBMs of the fused system"
option seed "" "seed of the split, the models and the sampling"

# Validate the options before any stage runs, and give an empty --systems its default.
resolve_options() {
  systems=${systems:-weighted best}
  validate_option systems 'none|((weighted|best)[, ]*)+' 'weighted, best, "weighted best" or none'
  if [ -n "$timit" ]; then
    reject_options "cannot be combined with --timit" own_data ctm
  elif [ -n "$own_data" ]; then
    return
  elif [ "$stage" -gt 0 ]; then
    without_source corpus_name
  else
    usage_error "this recipe requires TIMIT. egs/speechocean/run.sh runs the same experiment on a free corpus.
  --timit DIR  LDC93S1, from https://catalog.ldc.upenn.edu/LDC93S1, or the free sample in NLTK's data"
  fi
}
