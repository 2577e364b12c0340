"""The options dataclass of a command. Its fields generate the command line, and `Output` records their values.

A field's annotation gives its type: bool, int, float, str, Path, one of those or None, or a tuple of one of those. An
option takes a tuple as one word list, and a positional argument takes it as one or more arguments.
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from typing import Any

from spkmi.runtime.jobs import Jobs
from spkmi.settings import Settings, option


@dataclass(frozen=True, kw_only=True)
class CommandOptions(Settings):
    """The base class of each command's options. Checks across fields go in `__post_init__`."""

    @classmethod
    def get_dependent_defaults(cls, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the defaults that depend on `values`, the explicit options by field name."""
        return {}


@dataclass(frozen=True)
class Argument:
    """The declaration of a positional argument."""

    help: str
    metavar: str


@dataclass(frozen=True)
class OptionGroup:
    """The declaration of a nested dataclass, whose fields become options."""

    field_names: tuple[str, ...]  # empty for all fields


@dataclass(frozen=True)
class OptionVariants:
    """The declaration of a nested dataclass whose class the user selects by name."""

    help: str
    classes: Mapping[str, Any]


@dataclass(frozen=True)
class JobsOption:
    """The declaration of --nj and, if the command can use a launcher, --cmd."""

    launchable: bool


def argument(help: str, *, metavar: str = "", default: Any = MISSING) -> Any:
    """Declare a positional argument, which a `default` makes optional. `metavar` replaces the field's name in help."""
    return field(default=default, metadata={"declaration": Argument(help, metavar)})


def option_group(defaults: Any, *, only: tuple[str, ...] = ()) -> Any:
    """Declare an option for each field of `defaults`, a dataclass or an instance of one, or for the fields `only`."""
    default = defaults() if isinstance(defaults, type) else defaults
    return field(default=default, metadata={"declaration": OptionGroup(only)})


def option_variants(classes: Mapping[str, Any], help: str) -> Any:
    """Declare an option that selects one of `classes` by name, by default the first, and options for their fields.

    Provenance records contain only the fields, so no two of the classes may have the same field names.
    """
    return field(default=next(iter(classes.values()))(), metadata={"declaration": OptionVariants(help, classes)})


def jobs_option(*, launchable: bool = True) -> Jobs:
    """Declare --nj and, if `launchable`, --cmd."""
    return field(default_factory=Jobs, metadata={"declaration": JobsOption(launchable), "recorded": False})


def overwrite_option(help: str = "run again, and replace files that this step did not write") -> bool:
    return option(False, help, recorded=False)


def channel_option() -> int | None:
    return option(None, "zero-based channel index, for audio with several channels", minimum=0)


def skip_bad_option(help: str = "treat unreadable recordings as having no speech") -> bool:
    return option(False, help)
