#!/usr/bin/env python3
"""Enrol a speaker from audio files."""

import os
from dataclasses import dataclass
from pathlib import Path

from spkmi.errors import InputError
from spkmi.inference.packaged_system import select_usable_recordings
from spkmi.inference.speaker_model import write_speaker
from spkmi.inference.speaker_store import SpeakerStore, SpeakerStoreOptions
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import argument, jobs_option, overwrite_option


@dataclass(frozen=True, kw_only=True)
class EnrollOptions(SpeakerStoreOptions):
    speaker: str = argument("name of the speaker")
    audio: tuple[Path, ...] = argument("audio files")
    jobs: Jobs = jobs_option(launchable=False)
    overwrite: bool = overwrite_option("replace this speaker's existing model")


def enroll(options: EnrollOptions) -> str:
    store, name = SpeakerStore(options), options.speaker
    if os.path.isfile(name):  # noqa: PTH113 (Path raises for a name that is too long)
        raise InputError(f"`speaker` must be a name, got the file {name}. Pass the name before the audio.")
    path = store.get_enrollment_path(name)
    exists_error = InputError(
        f"{name} is already enrolled in {store.directory}. Pass `overwrite` true to replace the model."
    )
    if path.exists() and not options.overwrite:
        raise exists_error
    recordings = store.process_audio_files(store.system.extract_enrollment, options.audio, options.jobs)
    recordings = select_usable_recordings(recordings)
    store.directory.mkdir(parents=True, exist_ok=True)
    try:
        write_speaker(path, store.system.enroll_speaker(recordings), overwrite=options.overwrite)
    except FileExistsError:  # a concurrent enroll finished first
        raise exists_error from None
    frame_count = sum(len(recording.frames[0]) for recording in recordings)
    return f"{name}, from {frame_count} frames of speech in {len(recordings)} files"


if __name__ == "__main__":
    cli.run_command(enroll, EnrollOptions, __doc__)
