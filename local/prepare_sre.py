#!/usr/bin/env python3
"""Build the SRE04 background, and SRE05's 1conv4w-1conv4w models, tests and trials.

Files are found at any depth. A trial is a target when the key gives its model and its test side the same PIN.
The speakers of SRE04's training sides come from OpenSLR 15's speaker_list, as a table or as an archive.
"""

from dataclasses import dataclass
from pathlib import Path

from spkmi.corpora.sre05 import SreFiles, SreOptions, build_protocol
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, option_group, overwrite_option
from spkmi.runtime.output import Output


@dataclass(frozen=True, kw_only=True)
class PrepareSreOptions(CommandOptions):
    sre04: Path = argument("LDC2006S44")
    sre05_train: Path = argument("LDC2011S01")
    sre05_test: Path = argument("LDC2011S04")
    keys: Path = argument("directory with the keys, speaker_list, any errata, and the .ndx if the corpus has none")
    data: Path = argument("output directory for background/, enroll/ and test/")
    protocol: SreOptions = option_group(SreOptions)
    overwrite: bool = overwrite_option()


def prepare_sre(options: PrepareSreOptions) -> str:
    files = SreFiles.from_directories(options.sre04, options.sre05_train, options.sre05_test, options.keys)
    output = Output(options.data, "prepare_sre", options, files.list_tables(), files.list_audio())
    return output.make(lambda: build_protocol(files, options.protocol).write_directories(output))


if __name__ == "__main__":
    cli.run_command(prepare_sre, PrepareSreOptions, __doc__)
