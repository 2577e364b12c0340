"""A parser either reads a mutated file or raises InputError. The slow tier tries many more mutations."""

import faulthandler
import io
import itertools
import shutil
import time
from contextlib import suppress

import kaldiio
import numpy as np
import pytest
import soundfile
from audio_files import encode_audio
from support import encode_sphere, format_textgrid, make_random_gmm, synthesize_speech

from spkmi import SpeakerModel
from spkmi.corpora import sre04, sre05
from spkmi.corpora.nist import Package
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.io import alignments, kaldi_scp
from spkmi.io.audio import read_audio
from spkmi.io.kaldi_archive import index_archive, read_archive
from spkmi.io.kaldi_gmm import read_gmm, write_gmm
from spkmi.io.score_files import read_scores
from spkmi.io.text_tables import read_keyed_table
from spkmi.io.trials import read_trials
from spkmi.storage.data_directory import DataDir
from spkmi.storage.phone_ratios import read_ratio
from spkmi.storage.rankings import read_ranking
from spkmi.storage.score_metadata import read_score_metadata

TOKENS = [
    b" ",
    b"\n",
    b"\0",
    b"-1",
    b"nan",
    b"1e999",
    b"9" * 30,
    b"9" * 5000,
    b"[",
    b"]",
    b":",
    b",",
    b"\xff\xff\xff\x7f",
    "²٣".encode(),
]


def mutate_bytes(content, rng):
    """Apply one to three random replacements, insertions, deletions or truncations to `content`."""
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        # Most mutations are near the start, where the headers are.
        start = rng.integers(min(len(content), rng.choice([60, 200, len(content) + 1])) + 1)
        token = TOKENS[rng.integers(len(TOKENS))]
        end, replacement = [
            (start + 1, rng.bytes(1)),
            (start, token),
            (start + len(token), token),
            (start + rng.integers(9), b""),
            (None, b""),
        ][rng.integers(5)]
        content[start:end] = replacement
    return bytes(content)


def encode_pcm(audio_format):
    stream = io.BytesIO()
    soundfile.write(stream, synthesize_speech(0.05), 8000, "PCM_16", format=audio_format)
    return stream.getvalue()


def encode_archive(**save_options):
    records = {"u": np.arange(40, dtype=np.float32).reshape(10, 4), "v": np.eye(2)}
    if not save_options:
        records["w"] = np.arange(3, dtype=np.int32)
    kaldiio.save_ark(stream := io.BytesIO(), records, **save_options)
    return stream.getvalue()


def run_archive_readers(path):
    with suppress(InputError):
        list(read_archive(path))
    with suppress(InputError):
        index_archive(path, "a")
    return list(kaldi_scp.load_arrays(kaldi_scp.scan_entries({"u": f"{path}:2[1:2,0:1]"}, path)))


def read_script(path):
    """Load the script file `path`. Its locations are made relative to its directory, and never run as commands."""
    table = {key: f"{path.parent}/{location}".rstrip("|") for key, location in read_keyed_table(path).items()}
    return kaldi_scp.list_archives(table), list(kaldi_scp.load_arrays(kaldi_scp.scan_entries(table, path)))


def read_segments(path):
    shutil.copy(path, path.with_name("segments"))
    return DataDir.open(path.parent).read_recordings()


def read_training_list(path):
    shutil.copy(path, path.parent / "male/1conv4w.trn")
    return sre04._read_training_lists([(path, "m")]), sre05._read_models(Package.from_directory(path.parent))


# For each format: a valid sample, as bytes or as a file name in `directory`, and the function that parses a file.
PARSERS = {
    "wav": (encode_pcm("WAV"), lambda path: read_audio(path, 0)),
    "flac": (encode_pcm("FLAC"), lambda path: read_audio(path, 0)),
    **{
        audio_format: (encode_audio(synthesize_speech(0.3, 16000), audio_format), lambda path: read_audio(path, 0))
        for audio_format in ("aiff", "caf", "w64", "rf64", "au", "vorbis", "opus", "mp3", "aac", "m4a", "live webm")
    },
    "sphere": (encode_sphere(bytes(200), 100, 2, "ulaw", 1, "1"), lambda path: read_audio(path, 1)),
    "archive": (encode_archive(), run_archive_readers),
    "text archive": (encode_archive(text=True), run_archive_readers),
    "compressed archive": (encode_archive(compression_method=2), run_archive_readers),
    "script": (b"u a.ark:2[0:3,1:2]\nw a.ark:2[3:4]\n", read_script),
    "model": ("final.dubm", read_gmm),
    "text model": (
        b"<DiagGMM> <WEIGHTS> [ 1 ]\n<MEANS_INVVARS> [\n 0 1 ]\n<INV_VARS> [\n 1 2 ]\n</DiagGMM> ",
        read_gmm,
    ),
    "speaker": ("speaker.npz", SpeakerModel.load),
    "segments": (b"u r 0 1.5\nv r 1.5 -1 0\n", read_segments),
    "trials": (b"a u target\nb u nontarget\n", lambda path: read_trials(path).is_target()),
    "scores": (b"a u 1.5\nb u -2e-3\n", lambda path: read_scores(path, read_trials(path.with_name("trials")))),
    "score metadata": (
        b'{"format": 1, "scores": null, "parts": [{"models": "m", "dim": 2, "relevance": 14.0, "method": "llr", '
        b'"top": 10, "has_ubms_vad": true, '
        b'"sessions": "", "cohort": "", "num_pieces": 8, "norm": {"method": "s"}}], '
        b'"calibration": {"weights": [1.5], "offset": -2}, "held_out": {"cllr": 0.5}}',
        lambda path: read_score_metadata(shutil.copy(path, path.with_name("absent.json")).with_suffix("")),
    ),
    "ctm": (b"u 1 0 0.5 SIL\nu 1 0.5 0.1 AH 0.9\n", alignments.read_ctm),
    "phn": (b"0 800 h#\n800 1600 sh\n", lambda path: alignments.read_phn(path, 16000)),
    "textgrid": (
        format_textgrid(("phones", [(0, 0.2, ""), (0.2, 0.5, "S")])).encode(),
        lambda path: alignments.read_textgrid_phones(path, ["s"]),
    ),
    "classes": (b"aa vowels\nm nasals\npau -\n", alignments.read_classes),
    "ranking": (b"2\n0\n1\n", lambda path: read_ranking(path, FeatureSpec.from_dim(3))),
    "ratio": (b"a 0.25\nb 0.75\n", lambda path: read_ratio(str(path), ["a", "b"])),
    "trn": (b"M1 abcd.sph:A\nM2 efgh.sph:b\n", read_training_list),
    "ndx": (b"M1 m abcd a\nM2 f efgh B\n", lambda path: list(sre05._read_index(path))),
    "keys": (b"m1 abcd ENG 1 a 10 m x m\n", lambda path: (sre05._read_key(path), sre04._read_key(path))),
}


@pytest.fixture
def directory(tmp_path, rng):
    """A directory with the sample files that PARSERS names, and the other files that the parsers read."""
    (tmp_path / "male").mkdir()
    write_gmm(tmp_path / "final.dubm", make_random_gmm(rng, 2, 2))
    SpeakerModel(np.eye(2), "x").save(tmp_path / "speaker.npz")
    contents = {
        "a.ark": encode_archive(),
        "trials": PARSERS["trials"][0],
        "utt2spk": b"u s\nv s\n",
        "wav.scp": b"r r.wav\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


def fuzz_parser(directory, sample, parse_file, seeds):
    """Call `parse_file` on a mutation of `sample` for each of `seeds`. It may raise only InputError, and must once."""
    content = (directory / sample).read_bytes() if isinstance(sample, str) else sample
    path = directory / "input"
    path.write_bytes(content)
    parse_file(path)
    error_count = 0
    for seed in seeds:
        path.write_bytes(mutate_bytes(content, np.random.default_rng(seed)))
        faulthandler.dump_traceback_later(60, exit=True)
        try:
            parse_file(path)
        except InputError:
            error_count += 1
        finally:
            faulthandler.cancel_dump_traceback_later()
    assert error_count


def generate_seeds(duration_seconds):
    deadline = time.monotonic() + duration_seconds
    return itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count())


@pytest.mark.parametrize("name", PARSERS)
def test_parser_raises_only_input_error(directory, name):
    fuzz_parser(directory, *PARSERS[name], range(150))


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSERS)
def test_parser_raises_only_input_error_in_long_run(directory, name):
    fuzz_parser(directory, *PARSERS[name], generate_seeds(8))


@pytest.mark.slow
def test_shorten_decoder_raises_only_input_error(directory, shared):
    content = (shared / "reference/sphere/shorten_pcm_2ch.sph").read_bytes()
    header, payload = content[:1024], content[1024:]

    def decode_payload(path):
        path.write_bytes(header + path.read_bytes())
        read_audio(path, 0)

    fuzz_parser(directory, payload, decode_payload, generate_seeds(20))
