#!/usr/bin/env python3
"""Download speechocean762 from OpenSLR into <corpus>/speechocean762, unless it is present."""

from spkmi.corpora.openslr import DownloadOptions, download_parts
from spkmi.corpora.speechocean import ROOT_NAME
from spkmi.runtime import cli


def download_speechocean(options: DownloadOptions) -> str:
    return download_parts(options, {ROOT_NAME: ROOT_NAME})


if __name__ == "__main__":
    cli.run_command(download_speechocean, DownloadOptions, __doc__)
