#!/usr/bin/env python3
"""Write the identification report: report.html, figures/ and results.json."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from spkmi.arrays import Ints
from spkmi.errors import InputError, format_names
from spkmi.evaluation.bootstrap import BootstrapOptions
from spkmi.evaluation.identification import compute_identification_errors
from spkmi.io.text_tables import read_keyed_table
from spkmi.reports.identification_results import IdentificationResults
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, option_group
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.corpus_description import CORPUS_DESCRIPTION_FILE, read_corpus_description
from spkmi.storage.data_directory import DataDir
from spkmi.storage.identification_decisions import ERROR_COUNTS, HYPOTHESES, ErrorCounts, read_error_counts
from spkmi.storage.information_tables import MEASUREMENT, read_measurement
from spkmi.storage.phone_ratios import CLASS_PROPORTIONS, SEARCH_RESULT, SPLIT_COUNTS, read_ratio, read_search_result
from spkmi.storage.versioned_json import read_versioned_json
lazy from spkmi.reports.identification_page import IdentificationReport
lazy from spkmi.reports.writing import write_report, write_results


@dataclass(frozen=True, kw_only=True)
class ReportRatioOptions(CommandOptions):
    data: Path = argument("output directory of split_sentences")
    exp: Path = argument("experiment directory with classes/, search/ and test/ from the previous steps")
    systems: tuple[str, ...] = option((), "more directories in <exp>, from evaluate_weights, identify or pick_speakers")
    information: str = option("", "a directory in <exp> from measure_information --ctm")
    bootstrap: BootstrapOptions = option_group(BootstrapOptions)


def _read_system_errors(directory: Path, test_directory: Path, reference: ErrorCounts) -> dict[str, Ints]:
    """Read the error counts, shape (repeats, speakers), of each system in `directory`.

    They must be paired with `reference`, on the utterances of `test_directory`. A single run has its directory's name.
    """
    if (directory / ERROR_COUNTS).is_file():
        counts = read_error_counts(directory)
        for name in ("speakers", "test_counts", "gmm_options"):
            if getattr(counts, name) != getattr(reference, name):
                raise InputError(
                    f"{directory / ERROR_COUNTS}: expected the {name.replace('_', ' ')} of evaluate_ratio, got other "
                    "tests or models. Run both commands with the same data and options."
                )
        return counts.by_system
    decisions = read_keyed_table(directory / HYPOTHESES, "utterance speaker")
    utt2spk = DataDir.open(test_directory).utt2spk
    if mismatches := sorted(decisions.keys() ^ utt2spk.keys()):
        raise InputError(
            f"{directory / HYPOTHESES}: expected the utterances of {test_directory}, but only one of the two has "
            f"{format_names(mismatches)}. Identify the utterances of that directory."
        )
    error_counts = Counter(compress(utt2spk.values(), compute_identification_errors(decisions, utt2spk)))
    return {directory.name: np.array([[error_counts[speaker] for speaker in reference.speakers]])}


def _write_report(options: ReportRatioOptions, output: Output) -> str:
    exp = options.exp
    search, reference = read_search_result(exp / "search"), read_error_counts(exp / "test")
    errors = dict(reference.by_system)
    for name in options.systems:
        system_errors = _read_system_errors(exp / name, options.data / "test", reference)
        if duplicates := sorted(system_errors.keys() & errors.keys()):
            raise InputError(
                f"`systems` must have distinct system names, got {format_names(duplicates)} twice. Rename a directory."
            )
        errors |= system_errors
    bootstrap_weights = options.bootstrap.draw_speaker_counts(len(reference.speakers))
    results = IdentificationResults(errors, np.array(reference.test_counts), bootstrap_weights)
    corpus, corpus_remarks, _ = read_corpus_description(options.data)
    report = IdentificationReport(
        corpus=corpus,
        corpus_remarks=corpus_remarks,
        results=results,
        natural_ratio=read_ratio(str(exp / "classes" / CLASS_PROPORTIONS), search.class_names),
        search=search,
        split_counts=read_versioned_json(options.data / SPLIT_COUNTS, dict),
        gmm_options=reference.gmm_options,
        information=read_measurement(exp / options.information) if options.information else None,
    )
    write_results(output, corpus, results.to_rows())
    return f"{corpus}: {report.format_conclusion()}; open {write_report(output, report, corpus)}"


def report_ratio(options: ReportRatioOptions) -> str:
    data, exp = options.data, options.exp
    inputs = [data / SPLIT_COUNTS, data / CORPUS_DESCRIPTION_FILE]
    inputs += [exp / "classes" / CLASS_PROPORTIONS, exp / "search" / SEARCH_RESULT, exp / "test" / ERROR_COUNTS]
    inputs += [exp / system / name for system in options.systems for name in (ERROR_COUNTS, HYPOTHESES)]
    if options.information:
        inputs.append(exp / options.information / MEASUREMENT)
    output = Output(exp, "report_ratio", options, inputs)
    return output.make(partial(_write_report, options, output))


if __name__ == "__main__":
    cli.run_command(report_ratio, ReportRatioOptions, __doc__)
