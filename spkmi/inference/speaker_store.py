"""The directory of a packaged system's enrolled speakers, and the scoring of audio files against them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

from spkmi.errors import InputError, format_names, raise_problems
from spkmi.inference.packaged_system import Match, PackagedSystem
from spkmi.inference.speaker_model import EnrolledSpeaker, read_speaker
from spkmi.io.audio import AudioSource, read_spooled_audio
from spkmi.io.text_tables import normalize_name
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, channel_option
from spkmi.settings import option

_DEFAULT_DIRECTORY = "speakers"
_MAX_ENCODED_NAME_LENGTH = 240


@dataclass(frozen=True, kw_only=True)
class SpeakerStoreOptions(CommandOptions):
    """The first argument and the common options of enroll, verify, recognize and explain."""

    system: Path = argument("a recipe's exp/system, or another output directory of package_system")
    speakers: Path | None = option(None, f"directory of enrolled speakers (default: <system>/{_DEFAULT_DIRECTORY})")
    channel: int | None = channel_option()


class SpeakerStore:
    """A packaged system, and a directory with one file for each speaker that it has enrolled."""

    def __init__(self, options: SpeakerStoreOptions) -> None:
        self.system = PackagedSystem.load(options.system)
        self.directory = options.speakers or options.system / _DEFAULT_DIRECTORY
        self._channel = options.channel
        # A file that was saved from Python may have an unencoded name.
        paths = self.directory.glob("[!.]*.npz")
        self.speaker_paths = dict(sorted((normalize_name(unquote(path.stem)), path) for path in paths))

    def get_enrollment_path(self, name: str) -> Path:
        """Return the file for the speaker `name`. Percent-encoding keeps it inside the directory, and not hidden."""
        name = normalize_name(name)
        encoded = quote(name, safe="", errors="surrogateescape").replace(".", "%2E")
        if not name.strip() or not name.isprintable() or len(encoded) > _MAX_ENCODED_NAME_LENGTH:
            raise InputError(f"`speaker` must be a short name of printable characters, got {name!r}")
        return self.speaker_paths.get(name, self.directory / f"{encoded}.npz")

    def read_speakers(self, names: Sequence[str]) -> dict[str, EnrolledSpeaker]:
        """Read the speakers `names`. Raise InputError if there are none, or one is not enrolled."""
        if not names or not all(normalize_name(name) in self.speaker_paths for name in names):
            raise InputError(
                f"{self.directory} has {format_names(self.speaker_paths) or 'no speakers'}. "
                f"Run enroll for {format_names(names) or 'each speaker'}."
            )
        return {name: read_speaker(self.speaker_paths[normalize_name(name)]) for name in names}

    def process_audio_files[Result](
        self, process_audio: Callable[[str, AudioSource], Result], paths: Sequence[Path], jobs: Jobs
    ) -> list[Result]:
        """Call `process_audio` on the name and the audio of each of `paths`. Report all their errors at once."""

        def process_file(path: Path) -> Result | InputError:
            try:
                return process_audio(str(path), read_spooled_audio(path, self._channel))
            except InputError as error:
                return error if str(path) in str(error) else InputError(f"{path}: {error}")

        results = list(jobs.map(process_file, paths, "audio"))
        raise_problems([str(result) for result in results if isinstance(result, InputError)], "audio")
        return [result for result in results if not isinstance(result, InputError)]

    def rank_speakers(self, names: Sequence[str], audio_paths: Sequence[Path], jobs: Jobs) -> Iterator[list[Match]]:
        """Yield, for each of `audio_paths`, the speakers `names` by descending LLR."""
        banks = self.system.create_banks(self.read_speakers(names))
        tests = self.process_audio_files(lambda _, audio: self.system.extract_test(audio), audio_paths, jobs)
        return jobs.map(partial(self.system.rank_speakers, names, banks), tests, "scoring")
