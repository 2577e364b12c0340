import hashlib
import json
import tarfile

import pytest
import soundfile
from support import read_fields, run_checked, synthesize_speech, write_lines

from spkmi.io.text_tables import read_keyed_table
from spkmi.io.wav_scp import list_audio_paths, read_recording

SUBSETS = {"train-clean-5": [20, 21], "test-other": [22, 23], "dev-clean": [1, 13, 2, 4, 6, 7]}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root, table = tmp_path_factory.mktemp("libri") / "LibriSpeech", [";ID |SEX| SUBSET"]
    for subset, speaker in ((subset, speaker) for subset, speakers in SUBSETS.items() for speaker in speakers):
        table.append(f"{speaker:<5}| {'MF'[speaker % 2]} | {subset} | 1.0 | |A|name")
        for chapter in (100 * speaker, 100 * speaker + 1):
            directory = root / subset / str(speaker) / str(chapter)
            write_lines(directory / f"._{speaker}-{chapter}-0000.flac", ["macOS"])
            for index in range(5):
                samples = synthesize_speech(1, 16000, speaker, 10 * chapter + index)
                soundfile.write(directory / f"{speaker}-{chapter}-{index:04}.flac", samples, 16000)
    write_lines(root / "SPEAKERS.TXT", table)
    return root


@pytest.fixture
def data(spkmi, corpus, tmp_path):
    spkmi("prepare_librispeech", "--enroll-seconds", 2, "--test-seconds", 1.5, corpus.parent, tmp_path)
    return tmp_path


def get_chapter_directory(source):
    (directory,) = {path.parent for path in list_audio_paths(source)}
    return directory


def test_trials_have_one_gender_and_two_chapters(data):
    enrollments = {model: utterance for utterance, model in read_fields(data / "enroll/utt2spk")}
    enroll_sources, test_sources = read_keyed_table(data / "enroll/wav.scp"), read_keyed_table(data / "test/wav.scp")
    trials = read_fields(data / "test/trials")
    # For each gender, 6 chapters are paired with the 2 tests of each of the other 5.
    assert len(trials) == 2 * 6 * 2 * 5
    for model, test, label in trials:
        enroll_chapter = get_chapter_directory(enroll_sources[enrollments[model]])
        test_chapter = get_chapter_directory(test_sources[test])
        assert enroll_chapter != test_chapter
        assert int(enroll_chapter.parent.name) % 2 == int(test_chapter.parent.name) % 2
        assert (label == "target") == (enroll_chapter.parent == test_chapter.parent)


def test_last_recording_includes_remaining_files(data):
    sources = read_keyed_table(data / "test/wav.scp")
    assert [len(read_recording(sources[f"1-100-000{index}"]).samples) for index in (0, 2)] == [2 * 8000, 3 * 8000]


def test_background_uses_default_subsets(data):
    assert [row[0] for row in read_fields(data / "background/spk2utt")] == ["20", "21", "22", "23"]


def test_evaluation_subset_is_rejected_as_background(spkmi, corpus, tmp_path):
    error = spkmi.expect_error("prepare_librispeech", "--background", "dev-clean", corpus, tmp_path)
    assert all(text in error for text in ("1, 13, 2", "--background", "--eval"))


@pytest.mark.slow
def test_recipe_downloads_once_and_runs(init_recipe, mirror, corpus, tmp_path):
    checksums = []
    for subset in SUBSETS:
        path = mirror.directory / f"{subset}.tar.gz"
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            for name in ("SPEAKERS.TXT", subset):
                archive.add(corpus / name, f"LibriSpeech/{name}")
        checksums.append(f"{subset} {path.name} sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}")
    options = ["--mirror", mirror.url, "--checksums", write_lines(tmp_path / "checksums", checksums)]
    options += ["--num-gauss", 8, "--dims", 24, "--repeats", 1, "--random-channel", "true"]
    options += ["--work-dir", tmp_path / "work"]
    command = [init_recipe("librispeech"), *options]
    run_checked(*command, env={"no_proxy": "127.0.0.1"})
    results = json.loads((tmp_path / "work/exp/results.json").read_text())
    expected = ["baseline", "full", "mrmr-60", "mrmr-50", "conditional", "searched", "best"]
    assert [row["system"] for row in results][:7] == expected
    assert "random channel" in results[0]["corpus"]
    assert '"random_channel": true' in (tmp_path / "work/data/test_part3/log/make_feats.log").read_text()
    assert "0 downloaded" in run_checked(*command, "--stop-stage", 0, env={"no_proxy": "127.0.0.1"})
    assert sorted(mirror.requests) == [f"/{subset}.tar.gz" for subset in sorted(SUBSETS)]
