# shellcheck shell=bash
# The default of --cmd. Empty runs on threads here. For a cluster: "slurm.pl --mem 2G".
export train_cmd=""
