import kaldiio
import numpy as np
from scoring_data import get_scoring_arguments
from support import read_scores, read_scp, write_feature_directory


def test_nap_finds_shift_direction_of_copies(spkmi, trained):
    shifted = {name: frames + np.eye(6)[2] / 2 for name, frames in read_scp(trained / "enroll/feats.scp").items()}
    copies = write_feature_directory(trained / "copies", shifted)
    spkmi("fit_sessions", "--copies", copies, trained / "ubm", trained / "enroll", trained / "sessions")
    first_direction = kaldiio.load_mat(str(trained / "sessions/sessions.mat"))[0].reshape(4, 6)
    assert (first_direction[:, 2] ** 2).sum() > 0.9


def test_rejects_copies_of_other_speakers(spkmi, trained):
    renamed = {f"x{name}": frames for name, frames in read_scp(trained / "enroll/feats.scp").items()}
    copies = write_feature_directory(trained / "copies", renamed)
    message = spkmi.expect_error(
        "fit_sessions", "--copies", copies, trained / "ubm", trained / "enroll", trained / "out"
    )
    assert f"--copies {copies}" in message


def test_one_segment_per_speaker_gives_rank_zero(spkmi, trained):
    spkmi("fit_sessions", trained / "ubm", trained / "enroll", trained / "sessions")
    assert "rank 0" in spkmi.warnings
    spkmi(
        "score_trials", "--method", "cosine", "--sessions", trained / "sessions", *get_scoring_arguments(trained, "nap")
    )
    spkmi("score_trials", "--method", "cosine", *get_scoring_arguments(trained, "plain"))
    assert read_scores(trained / "nap") == read_scores(trained / "plain")
