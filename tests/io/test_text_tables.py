"""Text tables with the line endings, byte-order marks and spacing of other tools."""

import shutil

import pytest
from support import read_fields, read_lines, synthesize_speech, write_audio_directory, write_lines

from spkmi.errors import InputError
from spkmi.io.score_files import read_scores
from spkmi.io.trials import read_trials

TEXT_VARIANTS = {
    "crlf": lambda lines: "\r\n".join(lines) + "\r\n",
    "bom": lambda lines: "\ufeff" + "\n".join(lines) + "\n",
    "joined boms": lambda lines: "".join(f"\ufeff{line}\n" for line in lines),
    "tabs": lambda lines: "".join(line.replace(" ", "\t", 1) + " \t\n" for line in lines),
    "blank lines": lambda lines: "\n" + "\n \n".join(lines) + "\n\n",
    "no final newline": "\n".join,
    "unsorted": lambda lines: "\n".join(lines[::-1]) + "\n",
}


def rewrite_files(variant, *paths):
    for path in paths:
        path.write_bytes(TEXT_VARIANTS[variant](read_lines(path)).encode())


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_make_feats_accepts_text_variant(spkmi, tmp_path, variant):
    data = write_audio_directory(tmp_path / "data", {"one": synthesize_speech(), "two": synthesize_speech(voice=1)})
    write_lines(data / "segments", ["1-a one 0 1", "13-a one 1 2", "1_2-a two 0.5 1"])
    write_lines(data / "utt2spk", ["1-a 1", "13-a 13", "1_2-a 1_2"])
    write_lines(data / "spk2gender", ["1 m", "13 m", "1_2 f"])
    write_lines(data / "conf", ["--num-ceps=5", "--delta-order=1"])
    spkmi("make_feats", "--config", data / "conf", data, tmp_path / "clean")
    rewrite_files(variant, *(data / name for name in ("wav.scp", "segments", "utt2spk", "spk2gender", "conf")))
    spkmi("make_feats", "--config", data / "conf", data, tmp_path / "out")
    for name in ("feats.ark", "wav.scp", "segments", "utt2spk", "spk2utt", "spk2gender"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "clean" / name).read_bytes()


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_trial_readers_accept_text_variant(tmp_path, variant):
    trials_path = write_lines(tmp_path / "trials", ["a x target", "a y nontarget", "b x nontarget"])
    scores_path = write_lines(tmp_path / "scores", ["a x 0.5", "b x -1.5", "a y 0.25"])
    rewrite_files(variant, trials_path, scores_path)
    trials = read_trials(trials_path)
    actual = dict(zip(trials.iterate_labeled_trials(), read_scores(scores_path, trials), strict=True))
    assert actual == {("a", "x", True): 0.5, ("a", "y", False): 0.25, ("b", "x", False): -1.5}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_phone_label_readers_accept_text_variant(spkmi, timit_corpus, labelled, tmp_path, variant):
    phones = sorted({row[4] for row in read_fields(labelled / "all/phones.ctm")})
    table = write_lines(tmp_path / "classes", (f"{phone} {'early' if phone < 'n' else 'late'}" for phone in phones))
    spkmi("count_classes", "--classes", table, labelled / "all", tmp_path / "clean")
    corpus = shutil.copytree(timit_corpus, tmp_path / "corpus")
    rewrite_files(variant, *corpus.glob("**/*.PHN"))
    spkmi("prepare_timit", corpus, tmp_path / "again")
    rewrite_files(variant, table, tmp_path / "again/all/phones.ctm")
    spkmi("count_classes", "--classes", table, tmp_path / "again/all", tmp_path / "out")
    assert read_fields(tmp_path / "out/shares") == read_fields(tmp_path / "clean/shares")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_read_text_rejects_other_encoding(tmp_path, encoding):
    (tmp_path / "trials").write_text("a u nontarget\né u target\n", encoding)
    with pytest.raises(InputError, match="UTF-8"):
        read_trials(tmp_path / "trials")
