#!/usr/bin/env bash
# Sets up the environment and runs the tests. Arguments go to pytest: `tests/run.sh -m slow` runs the slow tier.
set -eo pipefail

cd "$(dirname "$0")/.."
. ./path.sh
spkmi_require test pytest xdist hatchling pooch sklearn pocketsphinx pandas
# A recipe would otherwise install this while other tests are running.
spkmi_require align pocketsphinx
exec python3 -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder "$@"
