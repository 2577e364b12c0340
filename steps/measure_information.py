#!/usr/bin/env python3
"""Measure the speaker information of each feature, group of features and phone.

Speaker information is 1 − Cllr, in bits, for deciding whether two samples from different sessions have the same
held-out speaker. Writes features.tsv, groups.tsv and report.html, and bands.tsv for the filter outputs of make_feats
--num-ceps 0. With --ctm it adds phones.tsv and classes.tsv, whose compensated columns exclude a fixed filter or gain.
Use features from before CMVN, which removes the means. A vad.scp is applied. Without utt2session, the bits include
the channel.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spkmi.arrays import Ints
from spkmi.evaluation.bootstrap import BootstrapOptions
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.information.phones import PhoneInventory, PhoneTokens
from spkmi.information.sampling import SampleOptions
from spkmi.io import kaldi_scp
from spkmi.pipeline.frame_sources import StoredFrames
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.pipeline.labeled_features import read_phone_tokens
from spkmi.pipeline.measure_information import measure_source
from spkmi.pipeline.phone_labels import PhoneClassOptions
from spkmi.reports.information_summary import summarize_information
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.corpus_description import CORPUS_DESCRIPTION_FILE, read_corpus_description
from spkmi.storage.features import Features
from spkmi.storage.information_tables import write_measurement
from spkmi.storage.undefined_values import describe_undefined_values
from spkmi.storage.vad import read_vad_entries, read_vad_table

# matplotlib is slow to import, and an up-to-date report does not need it.
lazy from spkmi.reports.information_page import InformationReport
lazy from spkmi.reports.writing import write_report


@dataclass(frozen=True, kw_only=True)
class MeasureInformationOptions(CommandOptions):
    data: Path = argument("data directory with feats.scp, and preferably utt2session")
    output_directory: Path = argument("output directory")
    ctm: Path | None = option(None, "phone times, for features that have every frame")
    corpus_name: str = option("", "name of the data in the report (default: the recipe's, or the directory's name)")
    phone_classes: PhoneClassOptions = option_group(PhoneClassOptions)
    sampling: SampleOptions = option_group(SampleOptions)
    bootstrap: BootstrapOptions = option_group(BootstrapOptions)
    allow_too_little: bool = option(False, "with fewer than 8 speakers, write tables that say so instead of failing")
    feats: str = feats_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _get_corpus_name(data: Path) -> str:
    """Return the name in the corpus description next to the directory `data`, or else the directory's name."""
    parent = data.resolve().parent
    return read_corpus_description(parent).name if (parent / CORPUS_DESCRIPTION_FILE).is_file() else data.resolve().name


def _load_tokens(
    features: Features, ctm: Path, phone_classes: PhoneClassOptions, recordings: Ints
) -> tuple[PhoneTokens, PhoneInventory]:
    return read_phone_tokens(features, [features.entries[index] for index in recordings], ctm, phone_classes.table)


def _write_measurement(options: MeasureInformationOptions, features: Features, output: Output) -> str:
    spec = features.spec
    # Outliers need no check, because they are clipped and affect only one session.
    source = StoredFrames.from_features(features, FeatureTransform(spec), read_sessions=True).allow_outliers(None)
    source = source.mask_undefined(features)
    if features.data.find_files("vad.scp"):
        source = replace(source, vad=read_vad_entries(features))
    load_tokens = partial(_load_tokens, features, options.ctm, options.phone_classes) if options.ctm else None
    jobs = options.jobs.bind_output(output)
    measurement = measure_source(
        source,
        spec,
        options.sampling,
        options.bootstrap,
        jobs,
        load_tokens=load_tokens,
        allow_too_little=options.allow_too_little,
    )
    measurement = measurement._replace(undefined_values=describe_undefined_values(features))
    if source.session is not None and not measurement.has_sessions:
        log.warning("too few speakers of %s have two sessions, so the bits include the channel", source.name)
    write_measurement(output, measurement)
    report_path = write_report(output, InformationReport(options.corpus_name, measurement), options.corpus_name)
    return f"{summarize_information(measurement)} Open {report_path}"


def measure_information(options: MeasureInformationOptions) -> str:
    options = replace(options, corpus_name=options.corpus_name or _get_corpus_name(options.data))
    with open_feature_source(options.data, options.feats, options.output_directory) as data:
        features = Features.open(data)
        inputs = [*features.tables(), *features.data.list_tables(), *features.data.find_files("vad.scp")]
        inputs += [options.ctm, *options.phone_classes.paths] if options.ctm else []
        archives = [*features.archives, *kaldi_scp.list_archives(read_vad_table(features))]
        output = Output(options.output_directory, "measure_information", options, inputs, archives)
        return features.make_output(output, partial(_write_measurement, options, features, output))


if __name__ == "__main__":
    cli.run_command(measure_information, MeasureInformationOptions, __doc__)
