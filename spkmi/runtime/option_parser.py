"""A command-line parser that is generated from an options dataclass and follows the rules of Kaldi's ParseOptions."""

import argparse
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, fields, replace
from functools import partial
from pathlib import Path
from types import NoneType
from typing import Any, NoReturn, Union, get_args, get_origin

from spkmi.errors import InputError
from spkmi.runtime.checksums import compute_checksum
from spkmi.runtime.jobs import Jobs, count_usable_cores
from spkmi.runtime.options import Argument, CommandOptions, JobsOption, OptionGroup, OptionVariants
from spkmi.runtime.provenance import add_stage_entry
from spkmi.settings import Option, format_flag

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
# After a boolean option these words are its value. The invalid ones are thus rejected, and not parsed as a path.
_BOOLEAN_WORDS = (*_BOOLEANS, "yes", "no", "y", "n", "on", "off")
_BOOLEAN_METAVAR = "true|false"
_CONFIG_LINE = re.compile(r"([^\s=]*)\s*(=?)\s*(.*)")
_JOB_COUNT = Option("number of parallel jobs; no result depends on it (default: all cores)", minimum=1)
_LAUNCHER = Option("a launcher such as run.pl or slurm.pl, with its options (default: threads)")
_CONFIG_HELP = "a file of --name=value lines; a later --config overrides it, and the command line overrides all"


def _parse_value(value_type: Any, text: str) -> object:
    """Parse `text` as `value_type`. The items of a tuple are separated by spaces or commas."""
    if get_origin(value_type) is tuple:
        return tuple(_parse_value(get_args(value_type)[0], word) for word in text.replace(",", " ").split())
    try:
        return _BOOLEANS[text.lower()] if value_type is bool else value_type(text)
    except KeyError, ValueError:
        expected = {bool: "true or false", int: "an integer"}.get(value_type, "a number")
        raise argparse.ArgumentTypeError(f"expected {expected}, got {text!r}") from None


def _get_value_type(annotation: Any) -> Any:
    """Return `annotation` without its None alternative."""
    if get_origin(annotation) is not Union:
        return annotation
    return next(member for member in get_args(annotation) if member is not NoneType)


def _format_default(default: object) -> str:
    if isinstance(default, tuple):
        return " ".join(map(str, default))
    return "" if default is None else str(default).lower() if isinstance(default, bool) else str(default)


def _get_declared_fields(owner: Any, names: Sequence[str] = ()) -> Iterator[tuple[Field[Any], object]]:
    """Yield the declared fields of the dataclass `owner`, or those in `names`, each with its declaration."""
    for item in fields(owner):
        if "declaration" in item.metadata and (not names or item.name in names):
            yield item, item.metadata["declaration"]


class OptionParser[Options: CommandOptions](argparse.ArgumentParser):
    """The parser of one command. It collects only explicit values, because the dataclass has the defaults."""

    def __init__(self, name: str, options_class: type[Options], description: str | None, *, config: bool) -> None:
        super().__init__(
            prog=name,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        self._options_class = options_class
        self.spellings: dict[str, str] = {}  # the command-line form of each field's name
        self._add_fields(options_class)
        if config:
            self.add_argument("--config", type=Path, metavar="PATH", help=_CONFIG_HELP, action="append")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}; see --help\n")

    def parse_options(self, arguments: Sequence[str]) -> Options:
        """Build the options from `arguments`, which override the files that --config names."""
        values = self._parse_values(arguments)
        if config_paths := values.get("config"):
            configured = [setting for path in config_paths for setting in self._read_config(path)]
            for path in config_paths:
                add_stage_entry(path.absolute(), {"config": str(path.absolute()), "checksum": compute_checksum(path)})
            values = self._parse_values([*configured, *arguments])
        values = {**self._options_class.get_dependent_defaults(values), **values}
        return self._options_class(**_collect_field_values(self._options_class, values))

    def _parse_values(self, arguments: Sequence[str]) -> dict[str, Any]:
        return vars(self.parse_intermixed_args(self._normalize_arguments(arguments)))

    def _add_fields(self, owner: Any, names: Sequence[str] = ()) -> None:
        """Add the fields of `owner`, a dataclass or an instance that holds the defaults, or those in `names`."""
        for item, declaration in _get_declared_fields(owner, names):
            match declaration:
                case Argument():
                    self._add_positional(item, declaration)
                case Option():
                    self._add_option(item.name, item.type, getattr(owner, item.name), declaration)
                case OptionGroup(field_names):
                    self._add_fields(getattr(owner, item.name), field_names)
                case OptionVariants(help, classes):
                    self._add_option(item.name, str, next(iter(classes)), Option(help, choices=tuple(classes)))
                    for variant in classes.values():
                        self._add_fields(variant)
                case JobsOption(launchable):
                    self._add_option("nj", int, None, _JOB_COUNT)
                    if launchable:
                        self._add_option("cmd", str, None, _LAUNCHER)

    def _add_positional(self, item: Field[Any], declaration: Argument) -> None:
        value_type = _get_value_type(item.type)
        is_list = get_origin(value_type) is tuple
        self.spellings[item.name] = f"<{declaration.metavar or item.name.replace('_', '-')}>"
        self.add_argument(
            item.name,
            type=get_args(value_type)[0] if is_list else value_type,
            nargs="+" if is_list else None if item.default is MISSING else "?",
            metavar=self.spellings[item.name],
            help=declaration.help,
        )

    def _add_option(self, name: str, annotation: Any, default: object, declaration: Option) -> None:
        if name in self.spellings:  # variants may have fields of the same name
            return
        value_type, text = _get_value_type(annotation), declaration.help
        if declaration.choices:
            text += f": {', '.join(filter(None, map(str, declaration.choices)))}"
        if default_text := _format_default(default):
            text += f" (default: {default_text})"
        self.spellings[name] = format_flag(name)
        self.add_argument(
            format_flag(name),
            type=partial(_parse_value, value_type),
            metavar={bool: _BOOLEAN_METAVAR, Path: "PATH"}.get(value_type, name[0].upper()),
            help=text.replace("%", "%%"),
        )

    def _find_option(self, name: str) -> argparse.Action | None:
        """Find the option `name`. As in Kaldi, its case does not matter, and _ stands for -."""
        return self._option_string_actions.get(name.lower().replace("_", "-")) if name.startswith("--") else None

    def _normalize_arguments(self, arguments: Sequence[str]) -> list[str]:
        """Give each option in `arguments` its declared name, and a boolean without a value the value true.

        An option with an empty value is dropped, so that a script can write --seed "$seed" and get the default.
        """
        normalized, remaining = [], deque(arguments)
        while remaining and remaining[0] != "--":
            word = remaining.popleft()
            name, equals, value = word.partition("=")
            action = self._find_option(name)
            if not action:
                normalized.append(word)
                continue
            next_word = remaining[0].lower() if remaining else None
            if action.nargs != 0 and not equals and next_word == "":
                equals, value = "=", remaining.popleft()
            elif action.metavar == _BOOLEAN_METAVAR and not equals and next_word not in _BOOLEAN_WORDS:
                equals, value = "=", "true"
            if value or not equals:
                normalized.append(action.option_strings[-1] + equals + value)
        return [*normalized, *remaining]

    def _read_config(self, path: Path) -> Iterator[str]:
        """Yield each line of the config file `path` as --name=value."""
        for line_number, text in enumerate(path.read_text("utf-8", "replace").splitlines(), 1):
            line = text.removeprefix("\ufeff").partition("#")[0].strip()  # concatenated files have a BOM each
            if not line:
                continue
            location = f"{path}, line {line_number}"
            name, equals, value = _CONFIG_LINE.findall(line)[0]
            action = self._find_option(name)
            if not action or not callable(action.type):
                raise InputError(
                    f"{location}: expected --name=value with an option of {self.prog}, got {line[:80]!r}. See --help."
                )
            if action.dest == "config":
                raise InputError(
                    f"{location}: a config file must not include another, got {line[:80]!r}. "
                    "Pass each file on the command line with a separate --config."
                )
            if not equals and not value:
                if action.metavar != _BOOLEAN_METAVAR:
                    raise InputError(f"{location}: expected {name}=value, got no value. Add the value.")
                value = "true"
            try:
                action.type(value)
            except argparse.ArgumentTypeError as error:
                raise InputError(f"{location}: {name}: {error}. See --help.") from None
            yield f"{name}={value}"


def _collect_field_values(owner: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the constructor arguments of the dataclass `owner` from `values`, the explicit options by name."""
    collected: dict[str, Any] = {}
    for item, declaration in _get_declared_fields(owner):
        match declaration:
            case OptionGroup():
                defaults = getattr(owner, item.name)
                collected[item.name] = replace(defaults, **_collect_field_values(defaults, values))
            case OptionVariants():
                collected[item.name] = _build_variant(item.name, declaration, values)
            case JobsOption():
                _JOB_COUNT.validate_value("nj", values.get("nj"), None)
                collected[item.name] = Jobs(values.get("nj") or count_usable_cores(), values.get("cmd", "").strip())
            case _ if item.name in values:
                value = values[item.name]
                collected[item.name] = tuple(value) if isinstance(value, list) else value
    return collected


def _build_variant(name: str, declaration: OptionVariants, values: Mapping[str, Any]) -> object:
    """Build the class of `declaration` that the option `name` selects in `values`."""
    classes = declaration.classes
    selected_name = values.get(name, next(iter(classes)))
    Option(declaration.help, choices=tuple(classes)).validate_value(name, selected_name, "")
    arguments = _collect_field_values(classes[selected_name], values)
    for other_name, variant in classes.items():
        if unused := [item.name for item in fields(variant) if item.name in values and item.name not in arguments]:
            raise InputError(f"`{unused[0]}` requires `{name}` {other_name}, got {selected_name}. Omit it.")
    return classes[selected_name](**arguments)
