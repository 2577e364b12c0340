#!/usr/bin/env python3
"""Compute features from audio; by default the 60 LFCC of the verification paper.

The default columns are c1-c19 and the log energy, then their first and second derivatives.
With --num-ceps 0, the log filter outputs replace the cepstra, each named by its frequency.
DC offsets and hum are first subtracted from the audio, and tones and clicks are muted. Clean audio is unchanged.
"""

from spkmi.pipeline.make_feats import MakeFeatsOptions, make_feats
from spkmi.runtime import cli

if __name__ == "__main__":
    cli.run_command(make_feats, MakeFeatsOptions, __doc__, config=True)
