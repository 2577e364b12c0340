from support import read_scp


def test_external_features_require_energy_column(spkmi, voices):
    assert "--energy-column" in spkmi.expect_error("compute_vad", voices / "test")


def test_energy_column_selects_loudest_frames(spkmi, voices):
    spkmi("compute_vad", "--energy-column", 2, voices / "test")
    energy = read_scp(voices / "test/feats.scp")["s0-test0"][:, 2]
    decisions = read_scp(voices / "test/vad.scp")["s0-test0"]
    assert energy[decisions == 1].min() > energy[decisions == 0].max()
