#!/usr/bin/env bash
# Estimate held-out speaker information for the report, in <exp>/information. The input is <data>/measured, which
# egs/own samples from all speakers, or else the background's features. Audio in <data>/measured also gives <exp>/bands,
# and <data>/phones.ctm, or else a forced alignment of its transcripts, adds estimates for each phone.

# shellcheck disable=SC2154 # `option` and `argument` set these variables
set -eo pipefail
recipe=$(CDPATH="" cd "$(dirname "$0")/.." && pwd)
. "$recipe/path.sh"
. "$SPKMI_ROOT/utils/spkmi_options.sh"

argument data "directory with background_raw/"
argument exp "output directory"
config_option "front-end settings, for make_feats" "$recipe/conf/lfcc.conf"
option band "" "telephone or wide"
step_options nj cmd channel skip_bad random_channel energy_column seed
parse_options "$@"

measure_command=(measure_information.py --nj "$nj" --cmd "$cmd" --seed "$seed" --allow-too-little true)
if [ ! -f "$data/measured/utt2spk" ]; then
  exec "${measure_command[@]}" "$data/background_raw" "$exp/information"
fi

ctm=""
if [ -f "$data/phones.ctm" ]; then
  ctm=$data/phones.ctm
elif [ -f "$data/measured/text" ] && [ -f "$data/measured/wav.scp" ] && spkmi_require align pocketsphinx; then
  echo "${0##*/}: aligning the transcripts, which takes about two CPU minutes for each hour of audio"
  if align_phones.py --nj "$nj" --cmd "$cmd" --channel "$channel" --skip-bad "$skip_bad" \
    "$data/measured" "$data/phones/aligned.ctm"; then
    ctm=$data/phones/aligned.ctm
  else
    echo "${0##*/}: warning: the transcripts cannot be aligned, so the report has no section on phones" >&2
  fi
fi

# measure_with_phones DATA OUTPUT: retry without phone times if they are unusable, so that the report is still written.
measure_with_phones() {
  if [ -n "$ctm" ]; then
    "${measure_command[@]}" --ctm "$ctm" "$@" && return
    echo "${0##*/}: warning: $1 is measured without phone times" >&2
  fi
  "${measure_command[@]}" "$@"
}

if [ -f "$data/own_feats" ]; then
  read -r feats_script _ <"$data/own_feats"
  import_feats.py --skip-bad "$skip_bad" "scp:$data/measured/$feats_script" "$data/measured" "$data/measured_raw"
  if [ -n "$energy_column" ] && [ ! -f "$data/measured/vad.scp" ]; then
    compute_vad.py --nj "$nj" --cmd "$cmd" --energy-column "$energy_column" "$data/measured_raw"
  fi
else
  make_feats_command=(make_feats.py --nj "$nj" --cmd "$cmd" --channel "$channel" --skip-bad "$skip_bad"
    --random-channel "$random_channel")
  bands_config=$recipe/conf/bands.conf
  [ "$band" != wide ] || bands_config=$recipe/conf/wide_bands.conf
  "${make_feats_command[@]}" "${configs[@]}" "$data/measured" "$data/measured_raw"
  "${make_feats_command[@]}" --config "$bands_config" "$data/measured" "$data/measured_bands"
  for suffix in raw bands; do
    compute_vad.py --nj "$nj" --cmd "$cmd" --deviations 4 "$data/measured_$suffix"
  done
  measure_with_phones "$data/measured_bands" "$exp/bands"
fi
measure_with_phones "$data/measured_raw" "$exp/information"
