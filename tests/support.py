"""Synthetic data and reference implementations that several test files use."""

import os
import re
import struct
import subprocess
import sys
import threading
from pathlib import Path

import kaldiio
import numpy as np
import soundfile
from scipy.special import logsumexp
from scipy.stats import norm

from spkmi.corpora.synthesis import Voice, apply_random_channel
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import iter_log_likelihoods
from spkmi.information.scatter import SessionLabels

ROOT = Path(__file__).parent.parent
# Child processes find this environment's python3 and spkmi first.
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run_process(*command, env=None, **options):
    return subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", env=ENVIRONMENT | (env or {}), **options
    )


def run_checked(*command, **options):
    result = run_process(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def read_fields(path):
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines()]


def read_scp(path):
    """Read the script file `path` with kaldiio's reader, which spkmi does not use."""
    return {key: np.array(kaldiio.load_mat(value)) for key, value in (line.split(None, 1) for line in read_lines(path))}


def read_lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def read_report_text(work_directory):
    """Read the report in `work_directory` without its images, whose base64 data may contain any word."""
    return re.sub(r'src="[^"]*"', "", (work_directory / "exp/report.html").read_text(encoding="utf-8"))


def read_scores(path):
    return {(model, test): float(score) for model, test, score in read_fields(path)}


def compute_kernel_log_likelihoods(gmm, frames):
    bank = DiagGmm(gmm.weights[None], gmm.means[None], gmm.variances[None])
    return np.concatenate([block[0] for _, block in iter_log_likelihoods(bank, frames)])


def write_feature_directory(path, matrices, **save_options):
    """Write `matrices` as another program's data directory. The speaker is the utterance id up to its last -."""
    write_lines(path / "utt2spk", (f"{key} {key.rpartition('-')[0] or key}" for key in sorted(matrices)))
    records = {key: np.asarray(matrices[key], np.float32) for key in sorted(matrices)}
    kaldiio.save_ark(str(path / "raw.ark"), records, scp=str(path / "feats.scp"), **save_options)
    return path


def synthesize_speech(seconds=2.0, rate=8000, voice=0, take=0):
    """Synthesise `seconds` of 16-bit speech at `rate` Hz. `voice` seeds the speaker, and `take` the content."""
    rng = np.random.default_rng([voice, take])
    samples, _ = Voice.from_rng("mf"[voice % 2], np.random.default_rng(voice)).synthesize_utterance(seconds, rate, rng)
    return (apply_random_channel(samples, rng) * 32767).astype(np.int16)


def write_audio_directory(path, recordings, rate=8000):
    path.mkdir(parents=True)
    for key, samples in recordings.items():
        soundfile.write(path / f"{key}.wav", samples, rate)
    write_lines(path / "wav.scp", (f"{key} {path / key}.wav" for key in sorted(recordings)))
    write_lines(path / "utt2spk", (f"{key} {key.rpartition('-')[0] or key}" for key in sorted(recordings)))
    return path


def encode_sphere(payload, samples, channels=1, coding="pcm", width=2, order="01", rate=8000):
    fields = [f"sample_count -i {samples}", f"channel_count -i {channels}", f"sample_rate -i {rate}"]
    fields += [f"sample_n_bytes -i {width}", f"sample_byte_format -s{len(order)} {order}"]
    fields += [f"sample_coding -s{len(coding)} {coding}", "end_head", ""]
    return "\n".join(["NIST_1A", "   1024", *fields]).encode().ljust(1024) + payload


def patch_wav_size(path, size):
    """Return the bytes of the PCM WAV file `path`, with the data length in its header set to `size`."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, 4, min(size + 36, 0xFFFFFFFF))
    struct.pack_into("<I", data, data.index(b"data") + 4, size)
    return bytes(data)


def format_textgrid(*tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", "xmax = 0.5", "tiers? <exists>"]
    lines += [f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers, 1):
        lines += [f"    item [{number}]:", '        class = "IntervalTier"', f'        name = "{name}"']
        lines += ["        xmin = 0", "        xmax = 0.5", f"        intervals: size = {len(intervals)}"]
        for index, (start, end, label) in enumerate(intervals, 1):
            lines += [f"        intervals [{index}]:", f"xmin = {start} ", f"xmax = {end} ", f'text = "{label}" ']
    return "\n".join(lines) + "\n"


def get_corpus_options(corpus):
    return [part for name in ("sre04", "sre05_train", "sre05_test", "keys") for part in (f"--{name}", corpus / name)]


def make_sessions(speakers):
    """Build Sessions from `speakers`, a list of sessions for each speaker, each of them a list of items."""
    numbered = enumerate((speaker, session) for speaker, sessions in enumerate(speakers) for session in sessions)
    return SessionLabels(*np.transpose([(speaker, number) for number, (speaker, session) in numbered for _ in session]))


def make_random_gmm(rng, size, dim):
    return DiagGmm(rng.dirichlet(np.full(size, 5)), rng.normal(0, 1.5, (size, dim)), rng.uniform(0.4, 2, (size, dim)))


def draw_frames(rng, gmm, count):
    components = rng.choice(gmm.size, count, p=gmm.weights)
    return rng.normal(gmm.means[components], np.sqrt(gmm.variances[components])).astype(np.float32)


def compute_joint_log_densities(gmm, frames):
    """Compute ln(weight × density) of `frames` from the definition, in float64, with shape (frames, components)."""
    densities = norm.logpdf(frames[:, None].astype(float), gmm.means, np.sqrt(gmm.variances))
    return np.log(gmm.weights) + densities.sum(axis=2)


def compute_reference_log_likelihoods(gmm, frames):
    return logsumexp(compute_joint_log_densities(gmm, frames), axis=1)


def read_examples(page, language):
    """Concatenate the fenced code blocks of `language` in the manual's `page`."""
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)
    assert blocks
    return "\n".join(blocks)


def make_fifo(path, content):
    os.mkfifo(path)
    threading.Thread(target=Path.write_bytes, args=(path, content), daemon=True).start()
    return path
