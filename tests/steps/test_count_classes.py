from support import write_lines


def test_count_classes_rejects_labels_longer_than_audio(spkmi, labelled):
    ctm = write_lines(labelled / "long.ctm", ["maaa0-sa1 1 0 9.0 aa"])
    message = spkmi.expect_error("count_classes", "--ctm", ctm, labelled / "all", labelled)
    assert "maaa0-sa1" in message and " 9 s" in message


def test_count_classes_rejects_derivatives(spkmi, tmp_path):
    assert "--delta-order" in spkmi.expect_error("count_classes", "--delta-order", 1, tmp_path, tmp_path / "out")
