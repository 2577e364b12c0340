import soundfile
from scoring_data import export_demo_audio
from support import read_scores, synthesize_speech


def test_ranking_matches_recipe_scores(spkmi, demo, tmp_path):
    store = ["--speakers", tmp_path, demo / "exp/system"]
    models, test = ["M7000", "M7002", "M7004"], export_demo_audio(demo, "5002", tmp_path)
    for model in models:
        spkmi("enroll", *store, model, export_demo_audio(demo, model, tmp_path))
    scores = read_scores(demo / "exp/best/scores")
    ranking = [line.split("\t")[2] for line in spkmi("recognize", *store, test).splitlines()]
    assert ranking == sorted(models, key=lambda model: -scores[model, test.stem])


def test_requires_enrolled_speaker(spkmi, demo, tmp_path):
    audio = export_demo_audio(demo, "M7000", tmp_path)
    assert "enroll for each speaker" in spkmi.expect_error(
        "recognize", "--speakers", tmp_path, demo / "exp/system", audio
    )


def test_finds_speaker_file_with_unencoded_name(spkmi, demo, tmp_path):
    store, audio = ["--speakers", tmp_path, demo / "exp/system"], export_demo_audio(demo, "M7000", tmp_path)
    spkmi("enroll", *store, "ann", audio)
    (tmp_path / "ann.npz").rename(tmp_path / "my voice.npz")
    assert "\tmy voice\t" in spkmi("recognize", *store, audio)


def test_closed_set_system_ranks_with_warning(spkmi, demo, tmp_path):
    store = ["--speakers", tmp_path, demo / "timit/exp/system"]
    soundfile.write(tmp_path / "a.wav", synthesize_speech(3, 16000), 16000)
    spkmi("enroll", *store, "ann", tmp_path / "a.wav")
    assert "\t1\tann\t" in spkmi("recognize", *store, tmp_path / "a.wav")
    assert "closed-set" in spkmi.warnings
