"""Options follow the rules of Kaldi's ParseOptions."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from support import write_lines

from spkmi.errors import InputError
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.option_parser import OptionParser
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, option_variants, skip_bad_option
from spkmi.settings import Settings, option


@dataclass(frozen=True)
class Cepstra(Settings):
    num_ceps: int = option(19, "", minimum=0)
    low_freq: float = option(300.0, "")
    use_energy: bool = option(True, "")


@dataclass(frozen=True)
class Pitch(Settings):
    low_freq: float = option(50.0, "")
    max_lag: int = option(400, "")


@dataclass(frozen=True, kw_only=True)
class StepOptions(CommandOptions):
    data: Path = argument("")
    cepstra: Cepstra = option_group(Cepstra)
    jobs: Jobs = jobs_option()
    skip_bad: bool = skip_bad_option()


@dataclass(frozen=True, kw_only=True)
class VariantOptions(CommandOptions):
    source: str = argument("")
    data: Path | None = argument("", default=None)
    output: Path = argument("")
    extractor: object = option_variants({"cepstra": Cepstra, "pitch": Pitch}, "")
    thetas: tuple[float, ...] = option((0.5,), "")


@pytest.fixture
def parse_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line, options_class=StepOptions: OptionParser("step", options_class, "", config=True).parse_options(
        line.split()
    )


def test_command_line_overrides_later_config_which_overrides_earlier(parse_line, tmp_path):
    write_lines(tmp_path / "a", ["--num-ceps=1", "--low-freq=1", "--nj=1"])
    write_lines(tmp_path / "b", ["--low-freq=2", "--nj=2"])
    options = parse_line("--nj 3 --config a --config=b data")
    assert (options.cepstra.num_ceps, options.cepstra.low_freq, options.jobs.count) == (1, 2, 3)


def test_config_accepts_kaldi_syntax(parse_line, tmp_path):
    lines = ["  --Num_Ceps=7  # few", "# --nj=99", "--skip_bad", "--use-energy=F", "--cmd=a.pl --mem=2G"]
    write_lines(tmp_path / "a", [*lines, "--low-freq -1e1"])
    options = parse_line("--config a data")
    assert (options.cepstra, options.skip_bad) == (Cepstra(7, -10, False), True)
    assert options.jobs == Jobs(cmd="a.pl --mem=2G")


@pytest.mark.parametrize("line", ["--num-ceps", "--num-ceps=x", "--skip-bad=", "nj=1", "--help", "--config=a", "=1"])
def test_invalid_config_line_reports_line_number(parse_line, tmp_path, line):
    write_lines(tmp_path / "a", ["--nj=1", line])
    with pytest.raises(InputError, match="a, line 2"):
        parse_line("--config a data")


@pytest.mark.parametrize(
    ("line", "skip_bad", "data"),
    [
        ("--skip-bad true my_data", True, "my_data"),
        ("--skip_bad my_data", True, "my_data"),
        ("f --skip-bad", True, "f"),
        ("--skip-bad --num_ceps 3 f", True, "f"),
        ("--skip-bad=T 0", True, "0"),
        ("--skip-bad 1 --skip-bad 0 t", False, "t"),
        ("-- --skip_bad", False, "--skip_bad"),
    ],
)
def test_boolean_value_is_optional(parse_line, line, skip_bad, data):
    options = parse_line(line)
    assert (options.skip_bad, str(options.data)) == (skip_bad, data)


@pytest.mark.parametrize("line", ["--skip-bad no", "--skip-bad f", "--skip-bad flase data"])
def test_ambiguous_boolean_is_rejected(parse_line, line):
    with pytest.raises(SystemExit):
        parse_line(line)


@pytest.mark.parametrize(("line", "name"), [("--nj 0 data", "nj"), ("--num-ceps=-1 data", "num_ceps")])
def test_value_out_of_range_is_rejected(parse_line, line, name):
    with pytest.raises(InputError, match=f"`{name}`"):
        parse_line(line)


def test_optional_argument_and_word_list_are_parsed_between_arguments(parse_line):
    options = parse_line("a --thetas 1,2 b c", VariantOptions)
    assert (options.data, options.output, options.thetas) == (Path("b"), Path("c"), (1.0, 2.0))
    options = parse_line("a c", VariantOptions)
    assert (options.data, options.output, options.thetas) == (None, Path("c"), (0.5,))


def test_variant_has_its_defaults(parse_line):
    assert parse_line("a b", VariantOptions).extractor == Cepstra()
    assert parse_line("--extractor pitch --max-lag 9 a b", VariantOptions).extractor == Pitch(50.0, 9)


@pytest.mark.parametrize(("line", "match"), [("--max-lag 9 a b", "max_lag"), ("--extractor plp a b", "plp")])
def test_variant_rejects_unknown_name_or_option(parse_line, line, match):
    with pytest.raises(InputError, match=match):
        parse_line(line, VariantOptions)
