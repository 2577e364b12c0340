#!/usr/bin/env python3
"""Download LibriSpeech subsets from OpenSLR into <corpus>/LibriSpeech.

Subsets that are already present are skipped.
"""

from dataclasses import dataclass

from spkmi.corpora.librispeech import ROOT_NAME, LibriSpeechOptions
from spkmi.corpora.openslr import DownloadOptions, download_parts
from spkmi.runtime import cli
from spkmi.runtime.options import option_group


@dataclass(frozen=True, kw_only=True)
class DownloadLibriSpeechOptions(DownloadOptions):
    protocol: LibriSpeechOptions = option_group(LibriSpeechOptions, only=("background", "eval"))


def download_librispeech(options: DownloadLibriSpeechOptions) -> str:
    subsets = options.protocol.background + options.protocol.eval
    return download_parts(options, {subset: f"{ROOT_NAME}/{subset}" for subset in subsets})


if __name__ == "__main__":
    cli.run_command(download_librispeech, DownloadLibriSpeechOptions, __doc__)
