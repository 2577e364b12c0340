"""File interchange with Kaldi's programs, and comparison with their results."""

from pathlib import Path

import kaldiio
import numpy as np
import pytest
from scipy.stats import zscore
from support import (
    compute_kernel_log_likelihoods,
    get_corpus_options,
    read_fields,
    read_scores,
    read_scp,
    synthesize_speech,
    write_audio_directory,
)

from spkmi.io.kaldi_gmm import read_gmm


def compute_kaldi_likelihoods(kaldi, model, features, directory):
    kaldi("gmm-global-get-frame-likes", model, features, f"ark:{directory}/likes.ark")
    return dict(kaldiio.load_ark(f"{directory}/likes.ark"))


def test_kaldi_computes_same_likelihoods_from_ubm(kaldi, trained):
    expected = compute_kaldi_likelihoods(kaldi, trained / "ubm/final.dubm", f"scp:{trained}/test/feats.scp", trained)
    gmm = read_gmm(trained / "ubm/final.dubm")
    for key, frames in read_scp(trained / "test/feats.scp").items():
        np.testing.assert_allclose(compute_kernel_log_likelihoods(gmm, frames), expected[key], atol=1e-4)


def test_em_iteration_matches_kaldi(kaldi, spkmi, trained):
    initial_ubm = trained / "ubm/final.dubm"
    kaldi("gmm-global-acc-stats", initial_ubm, f"scp:{trained}/test/feats.scp", trained / "acc")
    kaldi("gmm-global-est", initial_ubm, trained / "acc", trained / "kaldi.dubm")
    spkmi("train_ubm", "--init", initial_ubm, "--num-iters", 1, trained / "test", trained / "actual")
    actual, expected = read_gmm(trained / "actual/final.dubm"), read_gmm(trained / "kaldi.dubm")
    assert abs(actual.means - read_gmm(initial_ubm).means).max() > 0.01
    for name in ("weights", "means", "variances"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=2e-4)


def test_steps_accept_kaldi_features_vad_and_pipes(kaldi, spkmi, sre_corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spkmi("prepare_sre", *get_corpus_options(sre_corpus)[1::2], "data")
    data = tmp_path / "data/background"
    mfcc_arguments = ["--sample-frequency=8000", "--dither=0", f"scp:{data}/wav.scp"]
    kaldi("compute-mfcc-feats", *mfcc_arguments, "ark:mfcc.ark")
    kaldi("copy-feats", "--compress=true", "ark:mfcc.ark", f"ark,scp:{tmp_path}/cm.ark,{data}/feats.scp")
    kaldi("compute-vad", f"scp:{data}/feats.scp", f"ark,scp:{tmp_path}/vad.ark,{data}/vad.scp")

    spkmi("normalize_feats", data, "norm")
    kaldi("select-voiced-frames", f"scp:{data}/feats.scp", f"scp:{data}/vad.scp", "ark:voiced.ark")
    for key, frames in kaldiio.load_ark("voiced.ark"):
        np.testing.assert_allclose(read_scp(tmp_path / "norm/feats.scp")[key], zscore(frames), atol=1e-4)

    spkmi("rank_features", "norm", "ranking")
    columns = dict(read_fields(tmp_path / "ranking/columns"))["8"]
    specifier = f"ark,s,cs:{kaldi.directory / 'select-feats'} {columns} scp:norm/feats.scp ark:- |"
    spkmi("train_ubm", "--num-gauss", 16, "--feats", specifier, "norm", "ubm")
    spkmi("train_ubm", "--num-gauss", 16, "--ranking", "ranking/ranking", "--dim", 8, "norm", "direct")
    assert (tmp_path / "ubm/final.dubm").read_bytes() == (tmp_path / "direct/final.dubm").read_bytes()

    spkmi("select_feats", "--ranking", "ranking/ranking", "--dim", 8, "norm", "selected")
    expected = compute_kaldi_likelihoods(kaldi, "ubm/final.dubm", specifier, tmp_path)
    gmm = read_gmm(tmp_path / "ubm/final.dubm")
    for key, frames in read_scp(tmp_path / "selected/feats.scp").items():
        actual = compute_kernel_log_likelihoods(gmm, frames)
        np.testing.assert_allclose(actual, expected[key], atol=1e-4)


def test_kaldi_applies_vad_and_projection(kaldi, spkmi, tmp_path, monkeypatch):
    monkeypatch.chdir(
        write_audio_directory(tmp_path / "data", {"a-1": synthesize_speech(), "b-1": synthesize_speech(voice=1)})
    )
    spkmi("make_feats", ".", ".")
    spkmi("compute_vad", ".")
    spkmi("normalize_feats", ".", "norm")
    spkmi("fit_projection", "norm", "pca")
    spkmi("select_feats", "--transform", "pca/transform.mat", "norm", "projected")
    kaldi("select-voiced-frames", "scp:feats.scp", "scp:vad.scp", "ark:voiced.ark")
    kaldi("transform-feats", "pca/transform.mat", "scp:norm/feats.scp", "ark:projected.ark")
    normalized, projected = (read_scp(Path(name, "feats.scp")) for name in ("norm", "projected"))
    for key, frames in kaldiio.load_ark("voiced.ark"):
        np.testing.assert_allclose(normalized[key], zscore(frames), atol=1e-4)
        np.testing.assert_allclose(projected[key], dict(kaldiio.load_ark("projected.ark"))[key], atol=1e-4)


def test_exported_model_gives_same_score_in_kaldi(kaldi, spkmi, trained):
    spkmi("export_gmm", trained / "models", "s2", trained / "s2.gmm")
    speaker_likelihoods, ubm_likelihoods = (
        compute_kaldi_likelihoods(kaldi, trained / model, f"scp:{trained}/test/feats.scp", trained)
        for model in ("s2.gmm", "ubm/final.dubm")
    )
    for key, likelihoods in speaker_likelihoods.items():
        assert (likelihoods - ubm_likelihoods[key]).mean() == pytest.approx(
            read_scores(trained / "scores")["s2", key], abs=1e-5
        )


def test_exported_speaker_gmms_identify_speakers_in_kaldi(kaldi, spkmi, voices):
    spkmi("train_speaker_gmms", "--num-gauss", 4, voices / "background", voices / "gmms")
    likelihoods = {}
    for speaker in ("s0", "s1"):
        spkmi("export_gmm", voices / "gmms", speaker, voices / speaker)
        likelihoods[speaker] = compute_kaldi_likelihoods(
            kaldi, voices / speaker, f"scp:{voices}/test/feats.scp", voices
        )
    for expected in likelihoods:
        scores = {speaker: likelihoods[speaker][f"{expected}-test0"].sum() for speaker in likelihoods}
        assert max(scores, key=scores.get) == expected


def test_compressed_features_round_trip_with_kaldi(kaldi, spkmi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio_directory(tmp_path / "data", {"a": synthesize_speech(2), "b": synthesize_speech(1, voice=1)})
    spkmi("make_feats", "--compress", "true", "data", "compressed")
    spkmi("make_feats", "data", "plain")
    kaldi("copy-feats", "scp:compressed/feats.scp", "ark:decompressed.ark")
    kaldi(
        "copy-feats", "--compress=true", "--compression-method=3", "scp:plain/feats.scp", "ark,scp:k.ark,data/feats.scp"
    )
    spkmi("select_feats", "--columns", "0-59", "data", "reread")
    plain, reread = read_scp(tmp_path / "plain/feats.scp"), read_scp(tmp_path / "reread/feats.scp")
    decompressed = dict(kaldiio.load_ark("decompressed.ark"))
    for key, frames in plain.items():
        for copy in (decompressed[key], reread[key]):
            assert 0 < abs(copy - frames).max() < 1e-5 * np.ptp(frames)
