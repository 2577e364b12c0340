"""Kaldi's read specifiers, such as scp:feats.scp or "ark,s,cs:add-deltas scp:feats.scp ark:- |"."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from spkmi.errors import InputError
from spkmi.io.pipes import is_pipe, run_pipe

# These declare an order or a format, or request read-ahead. They have no effect, because spkmi indexes every record.
_IGNORED_OPTIONS = {"b", "t", "o", "no", "s", "ns", "cs", "ncs", "np", "bg"}


@dataclass(frozen=True)
class ReadSpecifier:
    table_type: str  # "ark" or "scp"
    source: str  # a path, a command that ends in |, or - for standard input
    is_permissive: bool  # the option p, which skips unreadable records

    @classmethod
    def from_text(cls, text: str) -> ReadSpecifier:
        prefix, _, source = text.partition(":")
        options = set(prefix.split(","))
        table_types = options - _IGNORED_OPTIONS - {"p"}
        if table_types not in ({"ark"}, {"scp"}) or not source.strip():
            raise InputError(f"expected a read specifier (scp:FILE, ark:FILE or 'ark:COMMAND |'), got {text!r}")
        return cls(table_types.pop(), source.strip(), "p" in options)

    @property
    def is_stream(self) -> bool:
        return self.source == "-" or is_pipe(self.source)

    def save_stream(self, path: Path) -> None:
        """Copy the stream to `path`, because a stream can be read only once and EM reads its frames many times."""
        with path.open("wb") as stream:
            if self.source == "-":
                shutil.copyfileobj(sys.stdin.buffer, stream)
            else:
                run_pipe(self.source, stream)
