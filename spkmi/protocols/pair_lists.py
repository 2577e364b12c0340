"""Trial lists with an utterance on each side, named by id or by path, as in VoxCeleb."""

from collections.abc import Collection, Mapping

from spkmi.errors import InputError, format_names
from spkmi.io.text_tables import write_rows
from spkmi.io.trials import Trials
from spkmi.protocols.path_matching import match_names
from spkmi.protocols.verification import Trial
from spkmi.runtime.output import Output
from spkmi.storage.data_directory import MODEL2SPK, DataDir, write_speaker_tables


def _find_utterances(names: Collection[str], data: DataDir) -> dict[str, str]:
    """Map each of `names` that is an utterance id of `data`, or a path that matches one completely, to that id."""
    utt2spk = data.read_all_utt2spk()
    utterance_by_name = {name: name for name in names if name in utt2spk}
    if len(utterance_by_name) == len(names):
        return utterance_by_name
    recordings = data.read_recordings() if data.find_files("wav.scp") else []
    utterances_by_recording = {
        recording.name: [segment.utterance for segment in recording.segments] for recording in recordings
    }
    for name, ids in match_names(set(names).difference(utt2spk), utt2spk, recordings).items():
        utterances = [utterance for key in ids for utterance in utterances_by_recording.get(key) or [key]]
        if len(utterances) == 1:
            utterance_by_name[name] = utterances[0]
    return utterance_by_name


def is_pair_list(trials: Trials, models: Collection[str], enroll: DataDir) -> bool:
    """Return whether the first column of `trials` names utterances of `enroll` instead of `models`."""
    names = set(trials.models.names)
    return not names <= set(models) and len(_find_utterances(names, enroll)) > len(names.intersection(models))


def _resolve_names(trials: Trials, names: Collection[str], data: DataDir) -> dict[str, str]:
    """Map all `names`, one column of `trials`, to utterances of `data`."""
    utterance_by_name = _find_utterances(names, data)
    if unknown_names := [name for name in names if name not in utterance_by_name]:
        raise InputError(
            f"{trials.path} names {format_names(unknown_names)}, which match no single utterance of {data.path}. "
            "Add them, or remove their trials."
        )
    return utterance_by_name


def resolve_pairs(trials: Trials, enroll: DataDir, test: DataDir) -> tuple[list[Trial], str]:
    """Return `trials` with the utterance ids of `enroll` and `test`, and a description for the report."""
    models = _resolve_names(trials, trials.models.names, enroll)
    tests = _resolve_names(trials, trials.tests.names, test)
    pairs = dict.fromkeys(
        Trial(models[left], tests[right], is_target) for left, right, is_target in trials.iterate_labeled_trials()
    )
    selected = [pair for pair in pairs if pair.model != pair.utterance or enroll.path != test.path]
    description = f"The trials are the pairs of {trials.path.name}, and each model is enrolled on one utterance."
    if omitted_count := len(trials) - len(selected):
        description += f" {omitted_count} lines that repeat a pair, or pair an utterance with itself, were omitted."
    return selected, description


def write_utterance_models(output: Output, utt2spk: Mapping[str, str], spk2gender: Mapping[str, str]) -> None:
    """Write the speaker tables of enroll/ in `output`, with a separate model for each utterance of `utt2spk`."""
    write_speaker_tables(output, {utterance: utterance for utterance in utt2spk}, "enroll/")
    write_rows(output.stage(f"enroll/{MODEL2SPK}"), sorted(utt2spk.items()))
    if spk2gender:
        genders = ((utterance, spk2gender[utt2spk[utterance]]) for utterance in sorted(utt2spk))
        write_rows(output.stage("enroll/spk2gender"), genders)
