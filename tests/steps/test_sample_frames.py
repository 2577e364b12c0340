import numpy as np
import pytest
from support import make_fifo, read_fields, read_scp, write_lines

from spkmi.phonetic.phone_classes import PAPER_CLASSES


def test_sample_frames_applies_ratio_per_speaker(spkmi, labelled):
    spkmi("sample_frames", labelled / "train", labelled / "grid")
    spkmi("sample_frames", "--ratio", "10,10,40,10,30", "--per-speaker", "true", labelled / "train", labelled / "out")
    grid, frames = read_scp(labelled / "grid/feats.scp"), read_scp(labelled / "out/feats.scp")
    class_indices = read_scp(labelled / "out/frame_classes.scp")
    assert all(frames[key].shape == (len(class_indices[key]), 20) for key in frames)
    for _, *utterances in read_fields(labelled / "train/spk2utt"):
        counts = np.bincount(np.concatenate([class_indices[key] for key in utterances]).astype(int))
        assert counts.sum() == sum(len(grid[key]) for key in utterances)
        assert abs(counts - counts.sum() * np.array([0.1, 0.1, 0.4, 0.1, 0.3])).max() < 1


def test_sample_frames_reruns_when_ratio_file_changes(spkmi, labelled):
    command = ["sample_frames", "--ratio", labelled / "ratio", labelled / "search", labelled / "out"]
    for percentages in ([20] * 5, [10, 10, 40, 10, 30]):
        write_lines(labelled / "ratio", map("{} {}".format, PAPER_CLASSES, percentages, strict=True))
        assert "(up to date)" not in spkmi(*command)
        assert "(up to date)" in spkmi(*command)


def test_sample_frames_records_proportions_not_their_source(spkmi, labelled):
    spkmi("sample_frames", "--ratio", "20,20,20,20,20", labelled / "search", labelled / "out")
    pipe = make_fifo(labelled / "pipe", "".join(f"{name} 20\n" for name in PAPER_CLASSES).encode())
    assert "(up to date)" in spkmi("sample_frames", "--ratio", pipe, labelled / "search", labelled / "out")


@pytest.mark.parametrize("ratio", ["50,50", "1,1,1,1,1", "-10,10,40,30,30", "1e,0,0,0,0"])
def test_sample_frames_rejects_invalid_ratio(spkmi, labelled, ratio):
    message = spkmi.expect_error("sample_frames", f"--ratio={ratio}", labelled / "test", labelled / "out")
    assert "stops, fricatives" in message and ratio in message
    assert not (labelled / "out").exists()
