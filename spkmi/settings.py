"""Settings dataclasses, which declare each default, help text and valid range once for Python and the command line."""

from dataclasses import dataclass, field, fields
from math import inf, isfinite
from numbers import Integral, Real

from spkmi.errors import InputError

# The accepted type of a field and its name in messages, by the type of the field's default.
_ACCEPTED_TYPES: dict[type, tuple[type, str]] = {
    bool: (bool, "a boolean"),
    int: (Integral, "an integer"),
    float: (Real, "a number"),
    str: (str, "a string"),
}


@dataclass(frozen=True)
class Option:
    """The declaration of an option, which is stored in the metadata of its dataclass field."""

    help: str
    minimum: float = -inf
    maximum: float = inf
    choices: tuple[object, ...] = ()

    def validate_value(self, name: str, value: object, default: object) -> None:
        """Raise InputError unless `value` of the parameter `name` has the type of `default` and is in range."""
        accepted_type, type_name = _ACCEPTED_TYPES.get(type(default), (object, ""))
        if not isinstance(value, accepted_type):
            raise InputError(f"`{name}` must be {type_name}, got {value!r}")
        if value is None:
            return
        if self.choices and value not in self.choices:
            raise InputError(f"`{name}` must be one of {', '.join(map(str, self.choices))}, got {value}")
        if isinstance(value, Real) and not (isfinite(value) and self.minimum <= float(value) <= self.maximum):
            raise InputError(f"`{name}` must be {self._describe_range()}, got {value}")

    def _describe_range(self) -> str:
        if self.maximum < inf:
            return f"between {self.minimum:g} and {self.maximum:g}"
        return f"at least {self.minimum:g}" if self.minimum > -inf else "finite"


def option[T](
    default: T,
    help: str,
    *,
    minimum: float = -inf,
    maximum: float = inf,
    choices: tuple[T, ...] = (),
    recorded: bool = True,
) -> T:
    """Declare a dataclass field with its `default`, its `help` text and its valid values.

    A field that cannot change a command's output sets `recorded` to False, which keeps it out of the provenance.
    """
    declaration = Option(help, minimum, maximum, choices)
    return field(default=default, metadata={"declaration": declaration, "recorded": recorded})


def format_flag(name: str) -> str:
    """Return the command-line spelling of the parameter `name`."""
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Settings:
    """A dataclass that validates its `option` fields on construction."""

    def __post_init__(self) -> None:
        for item in fields(self):
            if isinstance(declaration := item.metadata.get("declaration"), Option):
                declaration.validate_value(item.name, getattr(self, item.name), item.default)
