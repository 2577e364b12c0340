import sys
from pathlib import Path

import pytest

from spkmi.errors import InputError, SetupError
from spkmi.io.pipes import run_pipe

CONTENT = bytes(range(256)) * 400
HEAD_COMMAND = f"head -c {len(CONTENT)}"


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("short").write_bytes(CONTENT)
    Path("long").write_bytes(CONTENT + bytes(1 << 20))


@pytest.mark.parametrize(
    "writer",
    [
        "cat long",
        "cat long | cat",
        "cd . && cat long",
        "cat short /dev/zero",
        "(cat long || exit 1) 2>'a|b'",
        f"""{sys.executable} -c 'import sys, shutil; shutil.copyfileobj(open("long", "rb"), sys.stdout.buffer)'""",
    ],
)
def test_run_pipe_allows_reader_to_stop_early(writer):
    with Path("output").open("wb") as output:
        run_pipe(f"{writer} | {HEAD_COMMAND} |", output)
    assert Path("output").read_bytes() == CONTENT
    assert run_pipe(f"{writer} | {HEAD_COMMAND} |") == CONTENT


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("(exit 3) | cat long | {}", 3),
        ("(cat long; exit 3) | {}", 3),
        ("cat long | ({}; exit 3)", 3),
        ("cat long | {} && exit 4", 4),
        ("cat short |", 2),
        ("cat short | (cat; exit 141)", 141),
        ("no-such-program | cat long | {}", 127),
    ],
)
def test_run_pipe_reports_failure_beside_broken_pipe(command, status):
    with pytest.raises(SetupError if status == 127 else InputError, match=f"status {status}"):
        run_pipe(command.format(HEAD_COMMAND) + " |")
