#!/usr/bin/env python3
"""Decompose one trial's log-likelihood ratio by time, by subsystem and, with --ctm, by phone.

Writes report.html and explanation.json, whose spans and offset sum to the ratio that verify prints.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.inference.explanation import explain_trial
from spkmi.inference.packaged_system import SYSTEM_FILE, PackagedSystem
from spkmi.inference.speaker_model import EnrolledSpeaker
from spkmi.inference.speaker_store import SpeakerStore, SpeakerStoreOptions
from spkmi.io.audio import read_spooled_audio, split_offset
from spkmi.pipeline.feature_extraction import Waveform
from spkmi.pipeline.phone_labels import read_audio_phones
from spkmi.runtime import cli
from spkmi.runtime.options import argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.versioned_json import write_versioned_json

# matplotlib is slow to load, and a report that is up to date does not need it.
lazy from spkmi.reports.explanation_page import ExplanationReport
lazy from spkmi.reports.writing import write_report


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(SpeakerStoreOptions):
    speaker: str = argument("name of the claimed speaker")
    audio: Path = argument("audio file")
    output_directory: Path = argument("output directory", metavar="dir")
    ctm: Path | None = option(None, "phone times of this audio alone, or of utterances named after their files")
    overwrite: bool = overwrite_option()


def _write_explanation(
    options: ExplainOptions, system: PackagedSystem, speaker: EnrolledSpeaker, output: Output
) -> str:
    audio = read_spooled_audio(options.audio, options.channel)
    phones = read_audio_phones(options.ctm, options.audio, len(audio.samples) / audio.rate) if options.ctm else []
    explanation = explain_trial(system, options.speaker, speaker, audio, phones)
    write_versioned_json(output.stage("explanation.json"), explanation.to_json())
    trial_name, extractor = f"{options.audio.name} against {options.speaker}", system.widest_extractor
    report = ExplanationReport(trial_name, explanation, Waveform(audio).get_samples(extractor), extractor.sample_rate)
    page_path = write_report(output, report, trial_name)
    return f"{explanation.llr:.4f} nats, in {len(explanation.spans)} spans; open {page_path}"


def explain(options: ExplainOptions) -> str:
    store = SpeakerStore(options)
    store.system.check_open_set()
    (speaker,) = store.read_speakers([options.speaker]).values()
    inputs = [options.system / SYSTEM_FILE, *sorted(options.system.glob("part*/*.*"))]
    speaker_path = store.get_enrollment_path(options.speaker)
    inputs += [speaker_path, split_offset(options.audio)[0], *filter(None, [options.ctm])]
    output = Output(options.output_directory, "explain", options, inputs)
    return output.make(partial(_write_explanation, options, store.system, speaker, output))


if __name__ == "__main__":
    cli.run_command(explain, ExplainOptions, __doc__)
