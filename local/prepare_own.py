#!/usr/bin/env python3
"""Check your own data directories, and copy their tables to a recipe's data directory.

Verification needs --background, --enroll, --test and --trials. Identification needs --all.
The later stages use the copies, so they never write into your directories.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.errors import InputError, format_names
from spkmi.io.trials import read_trials, write_trials
from spkmi.protocols.pair_lists import is_pair_list, resolve_pairs, write_utterance_models
from spkmi.protocols.scanning import FeatureSource
from spkmi.protocols.verification import Trial, check_disjoint_speakers
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.archives import VECTOR_SCRIPTS
from spkmi.storage.corpus_description import DEFAULT_CORPUS_NAME, write_corpus_description
from spkmi.storage.data_directory import DataDir, list_subset_inputs, read_model_speakers, write_subset
from spkmi.validation.leakage import find_enrollment_leaks_in_tables, reject_leaked_trials

_SCRIPTS = ("feats.scp", *VECTOR_SCRIPTS)
_VERIFICATION_SETS = ("background", "enroll", "test")


@dataclass(frozen=True, kw_only=True)
class PrepareOwnOptions(CommandOptions):
    data: Path = argument("output directory for the copies")
    background: Path | None = option(None, "data directory for the rankings and the UBM")
    enroll: Path | None = option(None, "data directory with one model per speaker")
    test: Path | None = option(None, "data directory with the test utterances of the trials")
    trials: Path | None = option(None, "lines of: model utterance target|nontarget; or VoxCeleb's pairs of paths")
    all: Path | None = option(None, "data directory with every speaker's sentences, for identification")
    corpus_name: str = option(DEFAULT_CORPUS_NAME, "name of the corpus in the report")
    own_feats: bool = option(False, "use the directories' feats.scp and vad.scp, even if they have a wav.scp")
    allow_shared_speakers: bool = option(False, "equal background and evaluation ids are different people")
    overwrite: bool = overwrite_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if tuple(self.set_paths) != (_VERIFICATION_SETS if self.trials else ("all",)):
            raise InputError("expected either `background`, `enroll`, `test` and `trials` together, or `all` alone")

    @property
    def set_paths(self) -> dict[str, Path]:
        """The given data directories, by the name of their copy."""
        return {name: path for name in (*_VERIFICATION_SETS, "all") if (path := getattr(self, name))}


def _read_pairs(path: Path, sets: Mapping[str, DataDir]) -> tuple[list[Trial], list[str]]:
    """Return the utterance pairs in the trials file `path` and the report's notes. Both are empty if it has models."""
    trials = read_trials(path, allow_repeats=True)
    if not is_pair_list(trials, read_model_speakers(sets["enroll"]), sets["enroll"]):
        return [], []
    pairs, note = resolve_pairs(trials, sets["enroll"], sets["test"])
    return pairs, [note]


def _write_pairs(output: Output, pairs: list[Trial], sets: Mapping[str, DataDir]) -> list[str]:
    """Write `pairs` as trials with one model per enrolment utterance, and return their speakers."""
    enroll, test_utt2spk = sets["enroll"], sets["test"].read_all_utt2spk()
    if silent := sorted({pair.model for pair in pairs} - enroll.utt2spk.keys()):
        raise InputError(f"{format_names(silent)} of {enroll.path} have no speech to enrol. Remove their trials.")
    model2spk, model_genders = read_model_speakers(enroll), enroll.read_genders()
    utt2spk = {pair.model: model2spk[enroll.utt2spk[pair.model]] for pair in pairs}
    spk2gender = {speaker: model_genders[model] for model, speaker in model2spk.items() if model in model_genders}
    write_utterance_models(output, utt2spk, spk2gender)
    write_trials(output.stage("test/trials"), pairs)
    return [*utt2spk.values(), *(test_utt2spk[pair.utterance] for pair in pairs)]


def _copy_trials(output: Output, path: Path, sets: Mapping[str, DataDir], use_feats: bool) -> list[str]:
    """Check and copy the trials file `path`, and return the speakers of all models and tests."""
    enroll, test = sets["enroll"], sets["test"]
    trials, model2spk, test_utt2spk = read_trials(path), read_model_speakers(enroll), test.read_all_utt2spk()
    trials.validate_ids(model2spk, enroll.path, test_utt2spk, test.path)
    reject_leaked_trials(trials, find_enrollment_leaks_in_tables(enroll, test, use_feats=use_feats))
    if path.resolve() != (output.directory / "test/trials").resolve():
        write_trials(output.stage("test/trials"), trials.iterate_labeled_trials())
    return [*model2spk.values(), *test_utt2spk.values()]


def _get_common_source(sets: Mapping[str, DataDir]) -> FeatureSource:
    sources = {name: FeatureSource.from_directory(data, _SCRIPTS) for name, data in sets.items()}
    if len(set(sources.values())) > 1:
        actual = ", ".join(
            f"{'vectors' if source.has_vectors else 'frames'} in {sets[name].path / source.script}"
            for name, source in sources.items()
        )
        raise InputError(f"the three directories must have the same type of features and file name, got {actual}")
    return sources["background"]


def _copy_sets(options: PrepareOwnOptions, sets: Mapping[str, DataDir], output: Output) -> str:
    has_audio = all(data.find_files("wav.scp") for data in sets.values())
    use_feats = options.trials is not None and (options.own_feats or not has_audio)
    if use_feats:
        _get_common_source(sets).write_marker(output)
    else:
        for data in sets.values():
            data.read_recordings()  # validates wav.scp and segments

    utterances = {name: list(data.utt2spk) for name, data in sets.items()}
    pairs, notes = _read_pairs(options.trials, sets) if options.trials else ([], [])
    if pairs:
        utterances["enroll"] = sorted({pair.model for pair in pairs}.intersection(utterances["enroll"]))
        utterances["test"] = sorted({pair.utterance for pair in pairs}.intersection(utterances["test"]))
    for name, data in sets.items():
        if data.path.resolve() != (options.data / name).resolve():
            write_subset(data, output, utterances[name], f"{name}/", include_features=use_feats)
    if options.trials:
        speakers = _write_pairs(output, pairs, sets) if pairs else _copy_trials(output, options.trials, sets, use_feats)
        if not options.allow_shared_speakers:
            hint = "Remove them from it, or set `allow_shared_speakers` true if they are different people."
            check_disjoint_speakers(sets["background"].utt2spk.values(), speakers, hint)
    write_corpus_description(output, options.corpus_name, notes)
    counts = ", ".join(f"{name} {len(names)}" for name, names in utterances.items())
    return f"utterances with {'features' if use_feats else 'audio'}: {counts}"


def prepare_own(options: PrepareOwnOptions) -> str:
    sets = {name: DataDir.open(path) for name, path in options.set_paths.items()}
    inputs = [*(path for data in sets.values() for path in list_subset_inputs(data)), *filter(None, [options.trials])]
    output = Output(options.data, "prepare_own", options, inputs)
    return output.make(partial(_copy_sets, options, sets, output))


if __name__ == "__main__":
    cli.run_command(prepare_own, PrepareOwnOptions, __doc__)
