"""identify without frame weights. test_fit_weights.py tests identify --weights."""

from support import read_fields, read_scores, read_scp, write_feature_directory


def test_identify_counts_errors_of_enrolled_speakers_only(spkmi, voices):
    spkmi("train_speaker_gmms", "--num-gauss", 4, voices / "background", voices / "models")
    test = read_scp(voices / "test/feats.scp")
    write_feature_directory(voices / "test", test | {"s1-mislabelled": test["s2-test0"], "unknown-1": test["s3-test0"]})
    summary = spkmi("identify", voices / "models", voices / "test", voices / "out")
    assert "7.69% (1 of 13 tests); 1 utterances" in summary
    expected = {key: key[:2] for key in test} | {"s1-mislabelled": "s2", "unknown-1": "s3"}
    assert dict(read_fields(voices / "out/utt2spk.hyp")) == expected


def test_identify_with_adapted_models_agrees_with_score_trials(spkmi, trained):
    spkmi("identify", trained / "models", trained / "test", trained / "out")
    scores = read_scores(trained / "scores")
    models = {model for model, _ in scores}
    expected = {test: max((scores[model, test], model) for model in models)[1] for _, test in scores}
    assert dict(read_fields(trained / "out/utt2spk.hyp")) == expected
    assert len(set(expected.values())) == 6


def test_identify_rejects_ctm_without_weights(spkmi, tmp_path):
    message = spkmi.expect_error("identify", "--ctm", tmp_path / "ctm", tmp_path, tmp_path, tmp_path / "out")
    assert "--ctm" in message and "--weights" in message


def test_identify_rejects_weights_for_adapted_models(spkmi, trained):
    message = spkmi.expect_error(
        "identify", "--weights", trained, trained / "models", trained / "test", trained / "out"
    )
    assert "--weights" in message and "train_speaker_gmms" in message
