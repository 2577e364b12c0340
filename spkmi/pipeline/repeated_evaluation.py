"""An identification test that is repeated with several seeds, for evaluate_ratio and evaluate_weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from spkmi.gmm.speaker_models import SpeakerGmmOptions
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import print_status
from spkmi.runtime.options import option_group
from spkmi.runtime.output import Output
from spkmi.settings import Settings, option
from spkmi.storage.identification_decisions import ErrorCounts, write_error_counts


@dataclass(frozen=True)
class RepeatOptions(Settings):
    repeats: int = option(10, "number of runs, each with the next seed", minimum=1)
    gmms: SpeakerGmmOptions = option_group(SpeakerGmmOptions)


def run_repeats(
    run_test: Callable[[SpeakerGmmOptions, Jobs], dict[str, list[int]]],
    spk2utt: Mapping[str, Sequence[str]],
    options: RepeatOptions,
    jobs: Jobs,
    output: Output,
) -> str:
    """Call `run_test` for each seed, write the error counts to `output`, and return a one-line summary.

    `run_test` returns for each system a list with 1 for an error and 0 otherwise, in the utterance order of `spk2utt`.
    """
    # The search fitted its ratio to the initialisation of the first seed, so the repeats start at the next.
    seeded_options = [replace(options.gmms, seed=options.gmms.seed + 1 + index) for index in range(options.repeats)]
    results = []
    for result in jobs.bind_output(output).run_tasks(run_test, seeded_options, "repeats"):
        results.append(result)
        error_rates = ", ".join(f"{system} {np.mean(errors):.2%}" for system, errors in result.items())
        print_status(f"repeat {len(results)}: {error_rates}")

    test_counts = [len(utterances) for utterances in spk2utt.values()]
    speaker_offsets = np.cumsum([0, *test_counts[:-1]])
    by_system = {
        system: np.add.reduceat([result[system] for result in results], speaker_offsets, axis=1)
        for system in results[0]
    }
    write_error_counts(output, ErrorCounts(list(spk2utt), test_counts, asdict(options.gmms), by_system))
    test_count = sum(test_counts)
    mean_rates = (f"{system} {errors.sum() / options.repeats / test_count:.2%}" for system, errors in by_system.items())
    return f"{test_count} tests, mean error over {options.repeats} repeats: {', '.join(mean_rates)}"
