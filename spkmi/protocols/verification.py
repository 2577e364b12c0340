"""The protocol of a verification experiment on any corpus: three data directories and the trials."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from spkmi.errors import InputError, format_names
from spkmi.io.text_tables import write_rows
from spkmi.io.trials import write_trials
from spkmi.runtime.output import Output
from spkmi.storage.corpus_description import write_corpus_description
from spkmi.storage.data_directory import MODEL2SPK, Utterance, write_data_dir

# The labels of spk2gender that each value of the `gender` option selects.
GENDERS = {"male": ("m",), "female": ("f",), "both": ("m", "f")}


class Trial(NamedTuple):
    model: str
    utterance: str
    is_target: bool


def describe_gender(gender: str) -> str:
    return "both genders" if gender == "both" else gender


def check_disjoint_speakers(background: Collection[str], evaluation: Collection[str], hint: str) -> None:
    """Raise InputError, with `hint` as its remedy, if a speaker is in both `background` and `evaluation`."""
    if shared := sorted(set(background) & set(evaluation)):
        raise InputError(
            f"the evaluation speakers {format_names(shared)} are also in the background, which biases the results. "
            f"{hint}"
        )


@dataclass(frozen=True)
class VerificationProtocol:
    """The utterances and trials of one experiment, with the text that describes it in the report."""

    name: str
    background: list[Utterance]
    enroll: list[Utterance]  # each has its model's id as the speaker
    test: list[Utterance]
    model2spk: dict[str, str]
    trials: list[Trial]
    notes: list[str]  # sentences for the report
    warnings: list[str] = field(default_factory=list)
    summary_suffix: str = ""

    def write_directories(self, output: Output) -> str:
        """Write background/, enroll/ and test/ to `output`, and return the step's summary."""
        target_count = sum(trial.is_target for trial in self.trials)
        if not self.background or target_count in (0, len(self.trials)):
            raise InputError(
                f"{self.name}: expected background recordings and both target and impostor trials, got "
                f"{len(self.background)} background recordings and {target_count} targets in {len(self.trials)} "
                "trials. Check the corpus directories and `gender`."
            )
        for name in ("background", "enroll", "test"):
            write_data_dir(output, getattr(self, name), f"{name}/")
        write_rows(output.stage(f"enroll/{MODEL2SPK}"), sorted(self.model2spk.items()))
        write_trials(output.stage("test/trials"), sorted(self.trials))
        write_corpus_description(output, self.name, self.notes, self.warnings)
        return (
            f"{len(self.background)} background recordings, {len(self.model2spk)} models, "
            f"{target_count} target and {len(self.trials) - target_count} impostor trials{self.summary_suffix}"
        )
