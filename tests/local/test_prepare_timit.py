import shutil

import numpy as np
import pytest
import soundfile
from support import read_fields

from spkmi.io.text_tables import read_keyed_table
from spkmi.io.wav_scp import read_recording


def copy_corpus(corpus, target, rename, audio_extensions=(".WAV",), riff=False):
    for labels in corpus.glob("*/*/*/*.PHN"):
        stem = labels.relative_to(corpus).with_suffix("")
        (target / rename(f"{stem}.PHN")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(labels, target / rename(f"{stem}.PHN"))
        samples, sample_rate = soundfile.read(labels.with_suffix(".WAV"), dtype="int16")
        for extension in audio_extensions:
            audio_format = "WAV" if riff or extension == ".WAV.wav" else "NIST"
            soundfile.write(target / rename(f"{stem}{extension}"), samples, sample_rate, "PCM_16", format=audio_format)


LAYOUTS = {
    "ldc": {"rename": lambda name: f"LDC93S1/timit/TIMIT/{name}"},
    "lower case": {"rename": str.lower},
    "riff": {"rename": str, "riff": True},
    "sph": {"rename": str.lower, "audio_extensions": [".sph"]},
    "kaggle": {"rename": lambda name: f"data/{name}", "audio_extensions": [".WAV", ".WAV.wav"]},
    "nltk": {"rename": lambda name: name.lower().partition("/")[2].replace("/", "-", 1)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_identical_data_directory(spkmi, timit_corpus, labelled, tmp_path, layout):
    copy_corpus(timit_corpus, tmp_path / "corpus", **LAYOUTS[layout])
    assert "8 speakers, 80 sentences" in spkmi("prepare_timit", tmp_path / "corpus", tmp_path / "out")
    for name in ("utt2spk", "spk2gender", "phones.ctm"):
        assert read_fields(tmp_path / "out/all" / name) == read_fields(labelled / "all" / name)
    actual, expected = (read_keyed_table(path / "all/wav.scp")["faab0-sx3"] for path in (tmp_path / "out", labelled))
    assert np.array_equal(read_recording(actual).samples, read_recording(expected).samples)


def test_audio_without_labels_is_rejected(spkmi, timit_corpus, tmp_path):
    corpus = shutil.copytree(timit_corpus, tmp_path / "corpus")
    (corpus / "TRAIN/DR2/FAAB0/SI2.PHN").unlink()
    assert "FAAB0/SI2.WAV" in spkmi.expect_error("prepare_timit", corpus, tmp_path / "out")
