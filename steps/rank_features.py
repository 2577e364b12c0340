#!/usr/bin/env python3
"""Rank features by their mutual information with the speaker, minus their redundancy.

Writes ranking (column indices, best first), columns (the list for each K), relevance.tsv, redundancy.tsv and
stability.tsv (how often both halves of a random split of the speakers select each feature). The conditional criterion
adds conditional.tsv. With utt2session, it counts only information that persists across sessions.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.errors import InputError, format_names
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.model import DiagGmm
from spkmi.pipeline.column_selection import COLUMNS_HELP, ColumnSelectionOptions
from spkmi.pipeline.frame_sources import StoredFrames, check_multiple_speakers, open_modeling_features
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.pipeline.rank_features import (
    check_class_count,
    check_column_count,
    estimate_mutual_information,
    rank_conditionally,
)
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.selection.binning import HistogramOptions
from spkmi.selection.ranking import CONDITIONAL, RankingOptions, apply_criterion, find_constant_columns
from spkmi.selection.stability import estimate_histogram_stability, format_best_features
from spkmi.settings import option
from spkmi.storage.features import Features
from spkmi.storage.models import Ubm, get_ubm_paths, resolve_transform
from spkmi.storage.rankings import write_cumulative_bits, write_ranking

# A few outliers cannot distort a histogram, but an utterance that consists of them would look like speaker information.
_MAX_OUTLIER_FRACTION = 0.5


@dataclass(frozen=True, kw_only=True)
class RankFeaturesOptions(CommandOptions):
    data: Path = argument("data directory with normalised features of background speakers")
    output_directory: Path = argument("output directory")
    columns: str = option("", f"the columns to rank: {COLUMNS_HELP} (default: all)")
    ranking: RankingOptions = option_group(RankingOptions)
    histograms: HistogramOptions = option_group(HistogramOptions)
    ubm: Path | None = option(None, "for the conditional criterion: a UBM of the columns to rank, from train_ubm")
    feats: str = feats_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ranking.criterion == CONDITIONAL and not self.ubm:
            raise InputError(f"`criterion` {CONDITIONAL} requires `ubm`, got none")
        if self.ranking.criterion != CONDITIONAL and self.ubm:
            raise InputError(f"`ubm` requires `criterion` {CONDITIONAL}, got {self.ranking.criterion}")


def _read_ubm(directory: Path, transform: FeatureTransform, data: Path) -> DiagGmm:
    """Read the UBM in `directory`, which must model the columns that `transform` selects from the features `data`."""
    ubm = Ubm.open(directory)
    ubm_names = resolve_transform(ubm.transform, transform.spec, directory, data).output_spec.names
    if ubm_names != transform.output_spec.names:
        raise InputError(
            f"{directory} must model the columns to rank ({format_names(transform.output_spec.names)}), "
            f"got {format_names(ubm_names)}. Run train_ubm with the same --columns."
        )
    return ubm.gmm


def _write_ranking(options: RankFeaturesOptions, features: Features, output: Output) -> str:
    check_multiple_speakers(features)
    transform = ColumnSelectionOptions(options.columns).make_transform(features.spec)
    source = StoredFrames.from_features(features, transform, read_sessions=bool(options.ubm))
    speaker_count = int(source.speaker.max()) + 1
    check_class_count(speaker_count, features.frame_count, features.data.path / "utt2spk")
    check_column_count(source.dim, features.script_path)

    criterion, seed, jobs = options.ranking.criterion, options.ranking.seed, options.jobs.bind_output(output)
    tables, ranking_inputs, speaker_counts = estimate_mutual_information(
        source.allow_outliers(_MAX_OUTLIER_FRACTION), transform, options.histograms, seed, jobs, shuffle_recordings=True
    )
    names = tables.names
    if options.ubm:
        ubm = _read_ubm(options.ubm, transform, features.data.path)
        order, bits, stability = rank_conditionally(source, ubm, find_constant_columns(tables.redundancy), seed, jobs)
        write_cumulative_bits(output, [names[index] for index in order], bits)
    else:
        order = apply_criterion(criterion, ranking_inputs)
        stability = estimate_histogram_stability(criterion, ranking_inputs, order, speaker_counts)
    write_ranking(output, [tables.columns[index] for index in order], tables, stability)
    best_features = format_best_features([names[index] for index in order], stability)
    return f"{len(order)} features on {speaker_count} speakers, {criterion} order; best: {best_features}"


def rank_features(options: RankFeaturesOptions) -> str:
    with open_feature_source(options.data, options.feats, options.output_directory) as data:
        features = open_modeling_features(data)
        inputs = [*features.tables(), *(get_ubm_paths(options.ubm) if options.ubm else [])]
        output = Output(options.output_directory, "rank_features", options, inputs, features.archives)
        return features.make_output(output, partial(_write_ranking, options, features, output))


if __name__ == "__main__":
    cli.run_command(rank_features, RankFeaturesOptions, __doc__)
