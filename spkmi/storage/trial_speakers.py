"""The tables that map the models and test utterances of a trial list to speakers."""

from dataclasses import dataclass
from pathlib import Path

from spkmi.errors import InputError
from spkmi.evaluation.speaker_folds import TrialSpeakers
from spkmi.io.id_columns import find_extension_hint
from spkmi.io.text_tables import read_keyed_table
from spkmi.io.trials import Trials
from spkmi.settings import Settings, option


@dataclass(frozen=True)
class SpeakerTableOptions(Settings):
    """The option group --utt2spk and --model2spk."""

    utt2spk: Path | None = option(None, "the speaker of each test utterance")
    model2spk: Path | None = option(None, "the speaker of each model, if a speaker has several models")

    @property
    def paths(self) -> list[Path]:
        """The tables that were given, which are inputs of the command."""
        return [path for path in (self.model2spk, self.utt2spk) if path]


def read_trial_speakers(trials: Trials, model2spk: Path | None, utt2spk: Path | None) -> TrialSpeakers:
    """Look up both speakers of each of `trials`. An id that is not in its table counts as a separate speaker."""
    models, tests = (read_keyed_table(path, "id speaker") if path else {} for path in (model2spk, utt2spk))
    for path, table, column in ((model2spk, models, trials.models), (utt2spk, tests, trials.tests)):
        if table and table.keys().isdisjoint(column.names):
            hint = find_extension_hint(column.names[0], table) or "Pass the table of these trials"
            raise InputError(f"{path} has none of the ids in {trials.path}. {hint}.")
    model_speakers = [models.get(name, name) for name in trials.models.names]
    test_speakers = [tests.get(name, name) for name in trials.tests.names]
    return TrialSpeakers.from_trials(
        model_speakers, trials.models.index, test_speakers, trials.tests.index, trials.is_target()
    )
