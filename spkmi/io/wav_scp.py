"""The entries of wav.scp: a path, an archive's path with an offset, or a command that ends in |.

spkmi's own command and Kaldi's standard sph2pipe and flac commands are decoded in process, so those need not exist.
"""

import re
import shlex
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from spkmi.errors import InputError
from spkmi.io.audio import Audio, AudioSource, decode_audio, is_16_bit, read_spooled_audio, split_offset
from spkmi.io.pipes import is_pipe, list_referenced_files, run_pipe
from spkmi.io.spool import collect_samples, iter_row_blocks

# One shell word that the shell would take literally.
_WORD = r"""(?:[^\s'"\\$`|&;<>(){}\[\]*?~#-][^\s'"\\$`|&;<>(){}\[\]*?]*|(?:'[^']*'|"'")+|"[^"\\$`]*")"""
_DECODE_AUDIO = re.compile(rf"spkmi decode_audio(?: --channel (\d+))?(?: --rate ([1-9]\d*))?((?: {_WORD})+) \|")
_SPH2PIPE = re.compile(rf"(?:\S*/)?sph2pipe(?:\s+(?:-f\s+(?:wav|rif)|-p|-c\s*([12])))+\s+({_WORD})\s*\|")
_FLAC = re.compile(rf"(?:\S*/)?flac(?:\s+(?:-[cds]+|--silent|--decode|--stdout))+\s+({_WORD})\s*\|")


def _parse_paths(words: str) -> tuple[Path, ...]:
    return tuple(map(Path, shlex.split(words) if "'" in words or '"' in words else words.split()))


@dataclass(frozen=True)
class DecodeCommand:
    """The arguments of `spkmi decode_audio`: one channel of one or more files, which are concatenated."""

    paths: tuple[Path, ...]
    channel: int | None = None
    rate: int | None = None  # in Hz; by default that of the first file

    def format_entry(self) -> str:
        """Return the command as a wav.scp entry, which Kaldi can run too."""
        paths = [str(path.absolute()) for path in self.paths]
        for path in paths:
            if "\n" in path or "\r" in path:
                raise InputError(f"a path in wav.scp must not contain a line break, got {path!r}. Rename the file.")
        options = [f"--{name} {value}" for name in ("channel", "rate") if (value := getattr(self, name)) is not None]
        return " ".join(["spkmi decode_audio", *options, shlex.join(paths), "|"])

    def read_audio(self) -> AudioSource:
        """Decode the files. 16-bit audio is rounded after resampling, so that it equals what Kaldi reads."""
        first = self._read_file(self.paths[0], self.rate)
        if len(self.paths) == 1:
            return first
        parts = chain([first], (self._read_file(path, first.rate) for path in self.paths[1:]))
        blocks = (block for part in parts for block in iter_row_blocks(part.samples))
        return AudioSource(collect_samples(blocks), first.rate)

    def _read_file(self, path: Path, rate: int | None) -> AudioSource:
        original = read_spooled_audio(path, self.channel)
        audio = original.resample_to(rate or original.rate)
        return audio.quantize_samples() if audio is not original and is_16_bit(original.samples) else audio


def read_spooled_recording(entry: str, channel: int | None) -> AudioSource:
    """Read the audio of the wav.scp `entry`. `channel` applies unless the entry selects one itself."""
    if not is_pipe(entry):
        return read_spooled_audio(Path(entry), channel)
    if match := _DECODE_AUDIO.fullmatch(entry):
        channel, rate = int(match[1]) if match[1] else channel, int(match[2]) if match[2] else None
        return DecodeCommand(_parse_paths(match[3]), channel, rate).read_audio()
    if match := _SPH2PIPE.fullmatch(entry):
        channel = int(match[1]) - 1 if match[1] else channel
        return read_spooled_audio(_parse_paths(match[2])[0], channel, mono_matches_any_channel=True)
    if match := _FLAC.fullmatch(entry):
        return read_spooled_audio(_parse_paths(match[1])[0], channel)
    return decode_audio(run_pipe(entry), f"the output of {entry!r}", channel)


def read_recording(entry: str, channel: int | None = None) -> Audio:
    """Load the result of `read_spooled_recording` for `entry` and `channel` into memory."""
    return read_spooled_recording(entry, channel).load_samples()


def select_channel(entry: str, channel: int) -> str:
    """Return a wav.scp entry for the zero-based `channel` of `entry`, which has several."""
    if not is_pipe(entry):
        return DecodeCommand((Path(entry),), channel).format_entry()
    if match := _DECODE_AUDIO.fullmatch(entry):
        return DecodeCommand(_parse_paths(match[3]), channel, int(match[2]) if match[2] else None).format_entry()
    if match := _SPH2PIPE.fullmatch(entry) or _FLAC.fullmatch(entry):
        return DecodeCommand(_parse_paths(match.groups()[-1]), channel).format_entry()
    return f"{entry} spkmi decode_audio --channel {channel} /dev/stdin |"


def list_audio_filenames(entry: str) -> list[str]:
    """List the files that the wav.scp `entry` reads, as strings, because a Path costs a fifth of a short read."""
    if not is_pipe(entry) and ":" not in entry:
        return [entry]
    match = _DECODE_AUDIO.fullmatch(entry)
    return [str(split_offset(path)[0]) for path in (_parse_paths(match[3]) if match else list_referenced_files(entry))]


def list_audio_paths(entry: str) -> list[Path]:
    """List the files that the wav.scp `entry` reads."""
    return list(map(Path, list_audio_filenames(entry)))
