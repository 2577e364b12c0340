"""The errors that are reported to users without a traceback."""

from collections.abc import Collection, Sequence
from itertools import islice


class InputError(Exception):
    """Invalid input that the user can correct. The message names the parameter, file or utterance, and the fix."""


class ShardError(InputError):
    """One shard contains invalid data, and other shards may contain more."""


class SetupError(InputError):
    """A fault of the machine's setup and not of a recording, so --skip-bad does not skip it."""


def format_names(names: Collection[str], max_count: int = 5) -> str:
    """List the first `max_count` of `names`, and count the rest."""
    listed = ", ".join(islice(names, max_count))
    return listed if len(names) <= max_count else f"{listed} and {len(names) - max_count} more"


def raise_problems(problems: Sequence[str], source: object) -> None:
    """Raise one InputError for all `problems` of `source`, if any, so that one round of corrections is enough."""
    if len(problems) == 1:
        raise InputError(f"{source}: {problems[0]}")
    if problems:
        lines = "".join(f"\n  {problem}" for problem in problems)
        raise InputError(f"{source}: {len(problems)} entries are invalid. Correct or remove them:{lines}")
