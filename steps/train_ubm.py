#!/usr/bin/env python3
"""Train a diagonal GMM by EM, and write it as Kaldi's final.dubm.

The output directory stores the selected columns, so adapt_map and score_trials take the same full-width features.
"""

from spkmi.pipeline.train_ubm import TrainUbmOptions, train_ubm
from spkmi.runtime import cli

if __name__ == "__main__":
    cli.run_command(train_ubm, TrainUbmOptions, __doc__)
