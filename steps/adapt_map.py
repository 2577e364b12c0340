#!/usr/bin/env python3
"""Adapt the UBM's means to each speaker."""

from spkmi.pipeline.adapt_map import AdaptMapOptions, adapt_map
from spkmi.runtime import cli

if __name__ == "__main__":
    cli.run_command(adapt_map, AdaptMapOptions, __doc__)
