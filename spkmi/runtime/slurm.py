"""A launcher with the contract of Kaldi's run.pl, over `sbatch --wait --array`."""

import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from spkmi.errors import InputError
from spkmi.runtime.nfs import wait_for_files

_SBATCH_COMMAND = ("sbatch", "--wait", "--parsable", "--job-name=spkmi", "--open-mode=append")
_JOB_RANGE = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?")
# The options of sbatch that need no value.
_VALUELESS_OPTIONS = re.compile(
    r"-[HkOQsvVW]|--(contiguous|exclusive|get-user-env|hold|ignore-pbs|nice|no-kill|no-requeue|overcommit|oversubscribe"
    r"|parsable|propagate|quiet|reboot|requeue|spread-job|test-only|use-min-nodes|verbose|wait)"
)
_OPTIONAL_VALUES = {
    "--exclusive": "user|mcs|topo",
    "--get-user-env": r"\d+[SL]?|[SL]",
    "--nice": r"-?\d+",
    "--no-kill": "off",
    "--propagate": "[A-Z,]+",
}
# Kaldi's launchers also accept these options of GridEngine. The first value of -pe names an environment.
_GRID_ENGINE_OPTIONS = {"-tc": "--max-jobs-run", "-pe": "--num-threads", "-sync": "-sync"}
_TRANSLATED_PREFIXES = {"--gpu": "--gres=gpu:", "--num-threads": "--cpus-per-task="}
# Jobs always inherit the environment and are waited for, and a quiet sbatch would not print the job id.
_IGNORED_OPTIONS = ("-V", "-sync", "-Q", "--quiet")


def _pop_option(arguments: list[str]) -> tuple[str, str | None]:
    """Remove the first option from `arguments`, and return its name and its value, if any."""
    name = arguments.pop(0)
    if name in _GRID_ENGINE_OPTIONS:
        if name == "-pe":
            del arguments[:1]
        name = _GRID_ENGINE_OPTIONS[name]
    elif name.startswith("--"):
        name, equals, value = name.partition("=")
        name = name.replace("_", "-")
        if equals:
            return name, value
    elif len(name) > 2:
        return name, None  # as in -pgpu
    if not arguments:
        return name, None
    if _VALUELESS_OPTIONS.fullmatch(name):
        has_value = name in _OPTIONAL_VALUES and bool(re.fullmatch(_OPTIONAL_VALUES[name], arguments[0]))
    else:
        has_value = not re.fullmatch(r"--\w.*|-[A-Za-z]|\w+=\d+:\d+", arguments[0])
    return name, arguments.pop(0) if has_value else None


def _translate_option(name: str, value: str | None) -> list[str]:
    """Translate the Kaldi launcher option `name` with `value` to arguments of sbatch."""
    # In Kaldi, --mem 0 requests nothing. In Slurm it requests all of a node's memory.
    is_zero_request = name in ("--mem", "--gpu") and re.fullmatch("0[KMGT]?", value or "")
    if name in _IGNORED_OPTIONS or value == "" or is_zero_request:
        return []
    if value is None:
        return [name]
    if name in _TRANSLATED_PREFIXES:
        return [_TRANSLATED_PREFIXES[name] + value]
    return [f"{name}={value}"] if name.startswith("--") else [name, value]


def _quote_word(word: str) -> str:
    """Quote `word` only if it is empty or has spaces. As with run.pl, the shell interprets |, && and redirections."""
    if re.fullmatch(r"\S+", word):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'


def _read_exit_code(log: Path) -> int | None:
    """Read a job's exit code from `log`, or None if it has not ended. A child process may append a few more lines."""
    last_lines = log.read_bytes().rsplit(b"\n", 11)[-11:] if log.exists() else []
    codes = re.findall(rb"# Ended \(code (\d+)\) at ", b"\n".join(last_lines))
    return int(codes[-1]) if codes else None


@dataclass(frozen=True)
class JobArray:
    """One submission. `variable`, usually JOB, is replaced by each of `jobs` in `log` and `command`."""

    sbatch_options: list[str]
    variable: str
    jobs: range
    log: str
    command: list[str]

    @classmethod
    def from_arguments(cls, arguments: list[str]) -> JobArray:
        """Parse `arguments`: [option ...] [JOB=1:n] log command... The range may also come between the options."""
        arguments = list(arguments)
        options: dict[str, str | None] = {}
        array = None
        while arguments:
            if arguments[0].startswith("-"):
                name, value = _pop_option(arguments)
                options[name] = value
            elif not array and _JOB_RANGE.fullmatch(arguments[0]):
                array = _JOB_RANGE.fullmatch(arguments.pop(0))
            else:
                break
        if len(arguments) < 2:
            raise InputError(
                f"expected <log> <command...> after the options, got {shlex.join(arguments)!r}. See --help."
            )
        jobs = range(int(array[2]), int(array[3] or array[2]) + 1) if array else range(1, 2)
        if not jobs or jobs.start < 1 or (array and len(jobs) > 1 and array[1] not in arguments[0]):
            raise InputError(
                f"expected a range that starts at 1 or more, as in JOB=1:4, and a log name that contains its variable; "
                f"got {jobs.start}:{jobs.stop - 1} and {arguments[0]}"
            )
        max_parallel_jobs = options.pop("--max-jobs-run", "")
        options["--array"] = f"{jobs.start}-{jobs.stop - 1}" + (f"%{max_parallel_jobs}" if max_parallel_jobs else "")
        sbatch_options = [word for name, value in options.items() for word in _translate_option(name, value)]
        return cls(sbatch_options, array[1] if array else "", jobs, arguments[0], arguments[1:])

    def _substitute_job(self, text: str, job: int) -> str:
        return text.replace(self.variable, str(job)) if self.variable else text

    def _build_script(self) -> str:
        command = " ".join(map(_quote_word, self.command))
        texts = {
            job: [shlex.quote(self._substitute_job(text, job)) for text in (self.log, command)] for job in self.jobs
        }
        cases = [f"{job}) log={log} command={line} ;;" for job, (log, line) in texts.items()]
        return "\n".join(
            [
                "#!/usr/bin/env bash",
                "case $SLURM_ARRAY_TASK_ID in",
                *cases,
                "esac",
                'exec >"$log" 2>&1 || exit',
                'printf "# %s\\n# Started at %s on %s\\n" "$command" "$(date)" "$(hostname)"',
                'bash -c "$command"',
                "code=$?",
                'echo "# Accounting: time=$SECONDS threads=${SLURM_CPUS_PER_TASK:-1}"',
                'echo "# Ended (code $code) at $(date)" || exit',
                "exit $code",
                "",
            ]
        )

    def run_jobs(self) -> None:
        logs = [Path(self._substitute_job(self.log, job)) for job in self.jobs]
        for log in logs:
            log.parent.mkdir(parents=True, exist_ok=True)
            log.unlink(missing_ok=True)
        # Slurm's messages, such as a time limit, are written to the log directory.
        output_option = f"--output={str(logs[0].parent).replace('%', '%%')}/slurm-%A.out"
        sbatch_command = [*_SBATCH_COMMAND, output_option, *self.sbatch_options]
        with tempfile.TemporaryFile() as script:
            script.write(os.fsencode(self._build_script()))
            script.seek(0)
            try:
                sbatch = subprocess.Popen(sbatch_command, stdin=script, stdout=subprocess.PIPE)
            except FileNotFoundError:
                raise InputError("sbatch is not on PATH. Run this on a Slurm submit host, or omit --cmd.") from None
        with sbatch:
            assert sbatch.stdout
            job_id = sbatch.stdout.readline().decode().strip().partition(";")[0]
            if not job_id:
                raise InputError("sbatch rejected the jobs. Correct the options that its message names.")
            try:
                sbatch.wait()
            except KeyboardInterrupt:
                subprocess.run(["scancel", job_id])
                raise
        # A job that Slurm killed leaves no last line, but then sbatch fails too.
        wait_for_files(logs, lambda log: _read_exit_code(log) is not None, succeeded=sbatch.returncode == 0)
        if failed := [log for log in logs if _read_exit_code(log) != 0]:
            raise InputError(f"{len(failed)} / {len(logs)} failed, log is in {failed[0]}")
