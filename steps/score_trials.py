#!/usr/bin/env python3
"""Score each trial, by default by its mean log-likelihood ratio against the UBM.

--method cosine scores the cosine between supervectors instead.
With --cohort, the step also writes <scores>.cohort for normalize_scores.
"""

from spkmi.pipeline.score_trials import ScoreTrialsOptions, score_trials
from spkmi.runtime import cli

if __name__ == "__main__":
    cli.run_command(score_trials, ScoreTrialsOptions, __doc__)
