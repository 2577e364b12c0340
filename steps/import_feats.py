#!/usr/bin/env python3
"""Make a data directory from a Kaldi read specifier, or from feature files: .npy, tables, ARFF or HTK.

Kaldi's files are indexed without copying, and a stream is saved. With the option p, as in scp,p:, utterances that are
missing or corrupt count as having no speech. A vector, as in xvector.scp, becomes a matrix of one row.

A feature file has one recording, or several that a column of file names separates. Each is matched to <data> by its
name or its path. Without <data> or --metadata, the paths must be speaker/[session/]file. A table's header names its
columns. Times, counters and labels are not features, a time column gives the frame shift, and undefined values are
masked.
"""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.errors import InputError, raise_problems
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.io.feature_files import list_feature_files
from spkmi.io.text_tables import write_rows
from spkmi.pipeline.feature_recordings import FeatureFileOptions, FeatureImporter, format_omitted_columns
from spkmi.pipeline.import_feats import import_specifier
from spkmi.protocols.feature_utterances import derive_utterances, match_utterances, read_all_recordings
from spkmi.protocols.metadata_table import METADATA_HELP, label_files, write_label_tables
from spkmi.runtime import cli
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, option_group, overwrite_option, skip_bad_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.data_directory import (
    FEATURE_NAMES,
    FRAME_SHIFT,
    NO_SPEECH,
    UTT2START,
    DataDir,
)
from spkmi.storage.features import apply_feature_names, read_declared_frame_shift, write_feature_names
from spkmi.storage.imported_features import write_external_features
from spkmi.storage.undefined_values import format_undefined_fractions


@dataclass(frozen=True, kw_only=True)
class ImportFeatsOptions(CommandOptions):
    source: str = argument("scp:FILE, ark:FILE, 'ark:COMMAND |', ark:-, a directory or a table", metavar="rspecifier")
    data: Path | None = argument("data directory with utt2spk; optional for feature files", default=None)
    output_data: Path = argument("output data directory", metavar="out-data")
    metadata: Path | None = option(None, METADATA_HELP)
    files: FeatureFileOptions = option_group(FeatureFileOptions)
    skip_bad: bool = skip_bad_option()
    overwrite: bool = overwrite_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metadata and self.data:
            raise InputError("`metadata` and `data` both give the speakers. Pass one of them.")

    @property
    def root(self) -> Path:
        """The directory of the feature files in `source`."""
        source = Path(self.source).absolute()
        return source if source.is_dir() else source.parent

    @property
    def feature_name_directories(self) -> list[Path]:
        """The directories that may have a file of feature names. A later one overrides an earlier one."""
        return [self.root, *filter(None, [self.data])]


def _make_spec(options: ImportFeatsOptions, importer: FeatureImporter) -> FeatureSpec:
    spec = FeatureSpec.from_dim(next(iter(importer.matrices.values())).shape[1])
    if importer.names:
        spec = replace(spec, names=importer.names, groups=("",) * spec.dim)
    if importer.has_irregular_times:
        spec = replace(spec, frame_choice="rows at irregular times")
    for directory in options.feature_name_directories:
        spec = apply_feature_names(spec, directory)
    return spec


def _describe_conversion(importer: FeatureImporter, spec: FeatureSpec) -> list[str]:
    """Return clauses for the summary on the frame shift, the omitted columns and the masked columns of `spec`."""
    clauses = [f"frame shift {importer.frame_shift:g} s"] if importer.frame_shift else []
    if importer.omitted:
        clauses.append(f"not features: {format_omitted_columns(importer.omitted)}")
    matrices = importer.matrices.values()
    counts = np.zeros(spec.dim)
    for rows in matrices:
        counts += np.isnan(rows[:]).sum(axis=0)
    if counts.any():
        fractions = counts / sum(map(len, matrices))
        clauses.append(f"masked undefined values: {format_undefined_fractions(spec.names, fractions)}")
    return clauses


def _write_data_directory(options: ImportFeatsOptions, paths: list[Path], data: DataDir | None, output: Output) -> str:
    root = options.root
    importer = FeatureImporter(options.files, root, frame_shift=read_declared_frame_shift(root))
    if options.metadata:
        located = read_all_recordings(importer, paths)
        files = label_files(options.metadata, root, located, skip_missing=options.skip_bad)
    else:
        located, files = match_utterances(importer, paths, data) if data else derive_utterances(importer, paths)
    importer.add_utterances(
        {name: recording for name, file in files.items() if (recording := located[file.path])},
        {name: file.session or file.speaker for name, file in files.items()},
    )
    if not (options.skip_bad and importer.matrices):
        raise_problems(importer.problems, root)
    if not importer.matrices:
        raise InputError(f"{root} has no defined value. Compute the features again.")
    for problem in importer.problems:
        log.warning("skipped: %s", problem)

    spec = _make_spec(options, importer)
    frame_counts = write_external_features(output, spec, importer.matrices, root, clip_vectors=True)
    if spec.groups:
        write_feature_names(output, spec)
    silent = [name for name in files if name not in frame_counts]
    if data:
        data.copy_to(output, frame_counts, silent)
    else:
        write_label_tables(output, {name: files[name] for name in frame_counts})
        if silent:
            write_rows(output.stage(NO_SPEECH), ((name, files[name].speaker) for name in sorted(silent)))
    if importer.frame_shift and importer.frame_shift < 1:
        write_rows(output.stage(FRAME_SHIFT), [[importer.frame_shift]])
    if start_times := importer.start_times:
        rows = ([name, f"{start_times[name]:.6f}"] for name in frame_counts if name in start_times)
        write_rows(output.stage(UTT2START), rows)
    summary = f"{len(frame_counts)} utterances of {spec.dim} features; {len(silent)} without features"
    return "; ".join([summary, *_describe_conversion(importer, spec)])


def _import_files(options: ImportFeatsOptions) -> str:
    has_own_speakers = not options.metadata and (options.root / "utt2spk").is_file()
    data_path = options.data or (options.root if has_own_speakers else None)
    data = DataDir.open(data_path) if data_path else None
    paths = list_feature_files(Path(options.source).absolute(), options.metadata)
    inputs = [directory / FEATURE_NAMES for directory in options.feature_name_directories]
    inputs += [options.root / FRAME_SHIFT, *filter(None, [options.metadata]), *(data.list_tables() if data else [])]
    output = Output(options.output_data, "import_feats", options, inputs, paths)
    return output.make(partial(_write_data_directory, options, paths, data, output))


def import_feats(options: ImportFeatsOptions) -> str:
    is_kaldi_file = options.source.endswith((".ark", ".scp"))
    if os.path.exists(options.source) and not is_kaldi_file:  # noqa: PTH110 (Path.exists raises for a long specifier)
        return _import_files(options)
    if not options.data:
        raise InputError(
            f"{options.source} is not a directory or a table. A read specifier needs both `data` and `output_data`."
        )
    specifier = f"p,{options.source}" if options.skip_bad else options.source
    return import_specifier(specifier, options.data, options.output_data, overwrite=options.overwrite)


if __name__ == "__main__":
    cli.run_command(import_feats, ImportFeatsOptions, __doc__)
