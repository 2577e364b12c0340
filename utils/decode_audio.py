#!/usr/bin/env python3
"""Write audio of any common format to standard output as 16-bit mono WAV.

This is the command in the wav.scp files that spkmi writes, so that Kaldi reads them without sph2pipe or sox.
Audio with more than 16 bits is scaled to full scale if it would clip, or if its peak is below -30 dBFS.
spkmi's own steps decode this command in process, without scaling or rounding such audio.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from spkmi.io.wav_scp import DecodeCommand
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, channel_option
from spkmi.settings import option


@dataclass(frozen=True, kw_only=True)
class DecodeAudioOptions(CommandOptions):
    audio: tuple[Path, ...] = argument("one or more files, which are concatenated")
    channel: int | None = channel_option()
    rate: int | None = option(None, "downsample to this rate in Hz", minimum=1)


def decode_audio(options: DecodeAudioOptions) -> None:
    audio = DecodeCommand(options.audio, options.channel, options.rate).read_audio()
    sys.stdout.buffer.write(audio.load_samples().as_wav())


if __name__ == "__main__":
    cli.run_command(decode_audio, DecodeAudioOptions, __doc__)
