"""egs/timit and egs/speechocean, and the identification results of the demo."""

import hashlib
import json
import shutil
import tarfile

import numpy as np
import pytest
import soundfile
from support import ROOT, read_fields, read_scores, run_checked, run_process, write_lines

from spkmi.io.text_tables import read_keyed_table
from spkmi.io.wav_scp import list_audio_paths

TIMIT = ROOT / "egs/timit/run.sh"
FAST_OPTIONS = ["--iterations", 6, "--repeats", 2, "--systems", "none"]


def test_demo_reports_every_system(demo):
    results = json.loads((demo / "timit/exp/results.json").read_text())
    paper_systems = ["B+B", "P+B", "B+P", "P+P", "N+N"]
    weighted_systems = ["edges", "robust", "offsets", "weighted", "label-free"]
    fusion_systems = ["adapted", "linear", "mel", "fused", "best"]
    assert [row["system"] for row in results] == paper_systems + weighted_systems + fusion_systems
    for row in results:
        assert row["tests"] == 144
        assert row["error_rate"] == pytest.approx(np.mean(row["repeats"]))
        assert row["error_rate"] < 40
    assert results[0]["error_rate"] > 0
    html = (demo / "timit/exp/report.html").read_text(encoding="utf-8")
    assert all(text in html for text in ("Synthetic voices", "4.571", "significant", "label-free"))
    assert len(list(demo.glob("timit/exp/figures/*.p[nd][gf]"))) == 8
    assert (demo / "timit/exp/information/classes.tsv").exists()
    assert "shuffled" in html


def test_search_information_exceeds_shuffled_baseline(demo):
    search = json.loads((demo / "timit/exp/search/search.json").read_text())
    assert all(
        0.5 < shuffled_bits < bits
        for shuffled_bits, bits in zip(search["shuffled"], search["baseline"]["information"], strict=True)
    )


def test_packaged_system_reproduces_fused_scores_from_audio(spkmi, demo, tmp_path):
    work_directory = demo / "timit"
    store_arguments = ["--speakers", tmp_path / "speakers", work_directory / "exp/system"]
    audio = {
        name: list_audio_paths(source)[0]
        for name, source in read_keyed_table(work_directory / "data/all/wav.scp").items()
    }
    speakers = read_fields(work_directory / "data/train/spk2utt")[:3]
    for speaker, *utterances in speakers:
        spkmi("enroll", *store_arguments, speaker, *map(audio.get, utterances))
    test = read_fields(work_directory / "data/test/utt2spk")[0][0]
    scores = read_scores(work_directory / "exp/best/test_scores")
    actual_scores = {
        row.split("\t")[2]: float(row.split("\t")[3])
        for row in spkmi("recognize", *store_arguments, audio[test]).splitlines()
    }
    assert actual_scores == pytest.approx({speaker: scores[speaker, test] for speaker, *_ in speakers}, abs=0.01)

    truth, models = (
        read_keyed_table(work_directory / "data/test/utt2spk"),
        read_keyed_table(work_directory / "data/train/spk2utt"),
    )
    is_error = [max(models, key=lambda model: scores[model, test]) != speaker for test, speaker in truth.items()]
    fused = json.loads((work_directory / "exp/results.json").read_text())[-1]
    assert fused["error_rate"] == pytest.approx(100 * np.mean(is_error))


def corrupt_test_sentences(work_directory):
    for source in read_keyed_table(work_directory / "data/test/wav.scp").values():
        (audio,) = list_audio_paths(source)
        soundfile.write(audio, soundfile.read(audio)[0][::-1], 16000, format="NIST")
        write_lines(audio.with_suffix(".PHN"), ["0 20000 m"])


def is_identical_in_both_runs(directory, name):
    """Return whether exp/`name` is identical in the two runs below `directory`."""
    return (directory / "first/exp" / name).read_bytes() == (directory / "second/exp" / name).read_bytes()


def test_search_is_independent_of_test_sentences(timit_corpus, tmp_path):
    corpus = shutil.copytree(timit_corpus, tmp_path / "corpus")
    run_checked(TIMIT, "--timit", corpus, *FAST_OPTIONS, "--stop-stage", 4, "--work-dir", tmp_path / "first")
    corrupt_test_sentences(tmp_path / "first")
    run_checked(TIMIT, "--timit", corpus, *FAST_OPTIONS, "--stop-stage", 4, "--work-dir", tmp_path / "second")
    assert not is_identical_in_both_runs(tmp_path, "classes/shares")
    assert all(
        is_identical_in_both_runs(tmp_path, f"search/{name}")
        for name in ("ratio", "natural", "points.tsv", "search.json")
    )


@pytest.mark.slow
def test_weights_and_packaged_system_are_independent_of_test_sentences(init_recipe, timit_corpus, tmp_path):
    corpus = shutil.copytree(timit_corpus, tmp_path / "corpus")
    command = [init_recipe("timit"), "--timit", corpus, *FAST_OPTIONS, "--systems", "weighted best", "--work-dir"]
    run_checked(*command, tmp_path / "first")
    corrupt_test_sentences(tmp_path / "first")
    run_checked(*command, tmp_path / "second")
    assert not is_identical_in_both_runs(tmp_path, "best/test_scores")
    fitted_files = [
        "weighted/weights/weights.json",
        "weighted/weights/regions.ark",
        "best/search_scores",
        "system/system.json",
    ]
    assert all(is_identical_in_both_runs(tmp_path, name) for name in fitted_files)


def test_class_fractions_match_timit_sample(shared, tmp_path):
    run_checked(TIMIT, "--timit", shared / "corpora/timit-sample", "--stop-stage", 1, "--work-dir", tmp_path)
    percentages = [100 * float(fraction) for _, fraction in read_fields(tmp_path / "exp/classes/shares")]
    assert percentages == pytest.approx([8.27, 19.53, 6.88, 12.48, 52.84], abs=0.01)


def test_missing_timit_error_lists_sources(tmp_path):
    result = run_process(TIMIT, "--work-dir", tmp_path)
    assert result.returncode
    assert "LDC93S1" in result.stderr
    assert "egs/speechocean" in result.stderr


def test_speechocean_downloads_and_accepts_ctm(init_recipe, mirror, labelled, tmp_path):
    corpus, audio = tmp_path / "speechocean762", read_keyed_table(labelled / "all/wav.scp")
    write_lines(corpus / "WAVE/unlisted.WAV", ["not audio"])
    for name, source in audio.items():
        shutil.copy(list_audio_paths(source)[0], corpus / f"WAVE/{name}.WAV")
    write_lines(corpus / "train/wav.scp", (f"{name}\tWAVE/{name}.WAV" for name in audio))
    write_lines(corpus / "train/text", (f"{name}\tWORDS" for name in audio))
    shutil.copy(labelled / "all/utt2spk", corpus / "train")
    with tarfile.open(mirror.directory / "so.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(corpus, corpus.name)
    digest = hashlib.sha256((mirror.directory / "so.tar.gz").read_bytes()).hexdigest()
    ctm = write_lines(
        tmp_path / "a.ctm",
        (
            " ".join([*row[:4], row[4].replace("pau", "sil").upper()])
            for row in read_fields(labelled / "all/phones.ctm")
        ),
    )
    checksums = write_lines(tmp_path / "checksums", [f"speechocean762 so.tar.gz sha256:{digest}"])
    options = ["--mirror", mirror.url, "--checksums", checksums, "--ctm", ctm, "--work-dir", tmp_path / "work"]
    run_checked(init_recipe("speechocean"), *options, *FAST_OPTIONS, env={"no_proxy": "127.0.0.1"})
    assert json.loads((tmp_path / "work/exp/results.json").read_text())[0]["tests"] == 24
