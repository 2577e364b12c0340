import pytest
from support import format_textgrid, read_fields, read_lines, synthesize_speech, write_audio_directory, write_lines

EXPECTED_CTM = ["s-u1 1 0 0.25 sil", "s-u1 1 0.25 0.1 AH", "s-u1 1 0.35 0.15 S"]
PHN_LINES = ["4000 5600 AH", "0 4000 sil", "5600 8000 S"]
KALDI_CTM = ["s-u1 1 0.000 0.250 1", "s-u1 1 0.250 0.100 12", "s-u1 1 0.350 0.150 7"]


@pytest.fixture
def data(tmp_path):
    write_lines(tmp_path / "utt2spk", ["s-u1 s", "s-u2 s"])
    return tmp_path


@pytest.mark.parametrize(("tier", "encoding"), [("phones", "utf-8"), ("s - phones", "utf-16"), ("phones", "utf-8-sig")])
def test_convert_alignment_reads_speaker_tier(spkmi, data, tier, encoding):
    phones = [(0, 0.25, ""), (0.25, 0.35, "AH1"), (0.35, 0.5, "S")]
    (data / "grids/s").mkdir(parents=True)
    text = format_textgrid(("words", [(0, 0.5, "us")]), ("other - phones", [(0, 0.5, "T")]), (tier, phones))
    (data / "grids/s/s-u1.TextGrid").write_text(text, encoding)
    assert "1 unlabelled" in spkmi("convert_alignment", data, data / "grids", data / "phones.ctm")
    assert read_lines(data / "phones.ctm") == EXPECTED_CTM


def test_convert_alignment_reads_phn_at_given_rate(spkmi, data):
    write_lines(data / "labels/S/U1.PHN", PHN_LINES)
    assert "--phn-rate" in spkmi.expect_error("convert_alignment", data, data / "labels", data / "phones.ctm")
    spkmi("convert_alignment", "--phn-rate", 16000, data, data / "labels", data / "phones.ctm")
    assert read_lines(data / "phones.ctm") == EXPECTED_CTM


def test_convert_alignment_reads_phn_at_audio_rate(spkmi, data):
    write_lines(data / "labels/S/U1.PHN", PHN_LINES)
    spkmi(
        "convert_alignment",
        write_audio_directory(data / "8k", {"s-u1": synthesize_speech(1)}),
        data / "labels",
        data / "8k.ctm",
    )
    assert read_lines(data / "8k.ctm")[-1] == "s-u1 1 0.7 0.3 S"


def test_convert_alignment_rejects_phn_of_upsampled_audio(spkmi, data):
    write_lines(data / "labels/S/U1.PHN", PHN_LINES)
    audio = write_audio_directory(data / "48k", {"s-u1": synthesize_speech(1, 48000)}, 48000)
    assert "--phn-rate" in spkmi.expect_error("convert_alignment", audio, data / "labels", data / "48k.ctm")


def test_convert_alignment_maps_kaldi_ids(spkmi, data):
    symbols = write_lines(data / "phones.txt", ["<eps> 0", "sil 1", "S_E 7", "AH1_B 12", "#0 13"])
    spkmi("convert_alignment", "--phones", symbols, data, write_lines(data / "ali.ctm", KALDI_CTM), data / "phones.ctm")
    assert read_lines(data / "phones.ctm") == EXPECTED_CTM


def test_convert_alignment_rejects_unmapped_kaldi_ids(spkmi, data):
    paths = [data, write_lines(data / "ali.ctm", KALDI_CTM), data / "phones.ctm"]
    assert "--phones" in spkmi.expect_error("convert_alignment", *paths)
    symbols = write_lines(data / "phones.txt", ["<eps> 0", "sil 1", "S_E 7"])
    assert "ids 12 " in spkmi.expect_error("convert_alignment", "--phones", symbols, *paths)


def test_convert_alignment_matches_ctm_ids_to_unique_audio_names(spkmi, tmp_path):
    write_lines(tmp_path / "wav.scp", ["a-one a/one.wav", "a-same a/same.wav", "b-same b/same.wav"])
    write_lines(tmp_path / "utt2spk", ["a-one a", "a-same a", "b-same b"])
    spkmi(
        "convert_alignment", tmp_path, write_lines(tmp_path / "in", ["one 1 0 1 S", "same 1 0 1 M"]), tmp_path / "out"
    )
    assert (tmp_path / "out").read_text() == "a-one 1 0 1 S\n"


def convert_textgrids(spkmi, directory, audio_paths, label_paths):
    """Convert a TextGrid at each of `label_paths` for the utterances that `audio_paths` maps to files.

    Return the summary, and the label path that each utterance received.
    """
    write_lines(directory / "wav.scp", (f"{name} {directory}/voices/{path}" for name, path in audio_paths.items()))
    write_lines(directory / "utt2spk", (f"{name} {name.split('-')[0]}" for name in audio_paths))
    for index, path in enumerate(label_paths):
        write_lines(directory / f"aligned/{path}.TextGrid", [format_textgrid(("phones", [(0, 0.5, f"p{index}")]))])
    summary = spkmi("convert_alignment", directory, directory / "aligned", directory / "phones.ctm")
    return summary, {row[0]: label_paths[int(row[4][1:])] for row in read_fields(directory / "phones.ctm")}


def test_convert_alignment_matches_mirrored_directory_tree(spkmi, tmp_path):
    paths = ["19/198/one", "19/227/one", "Ann-Lee/one", "bob/one", "bob/take 2", "bob/v1.2", "cy/bob/one"]
    ids = ["19-198-one", "19-227-one", "Ann_Lee-one", "bob-one", "bob-take_2", "bob-v1.2", "cy-bob-one"]
    expected = dict(zip(ids, paths, strict=True))
    audio_paths = {name: f"{path}.wav" for name, path in expected.items()}
    assert convert_textgrids(spkmi, tmp_path, audio_paths, paths)[1] == expected


def test_convert_alignment_reports_unmatched_files_of_other_tree(spkmi, tmp_path):
    audio_paths = {"19-a": "19/198/19-198-1.flac", "ann-b": "ann/wav/x.wav", "bob-c": "bob/wav/x.wav"}
    audio_paths |= {"bob-d": "bob/ch1/two.wav", "dan-e": "dan/SA1.WAV.wav"}
    label_paths = ["19/19-198-1", "ann/textgrid/x", "out/dan/SA1", "x", "carl/two", "bob/ch2/two"]
    summary, matches = convert_textgrids(spkmi, tmp_path, audio_paths, label_paths)
    assert matches == {"19-a": label_paths[0], "ann-b": label_paths[1], "dan-e": label_paths[2]}
    assert "2 unlabelled; 3 label files" in summary
    assert "carl/two.TextGrid" in spkmi.warnings


@pytest.fixture
def segmented_data(tmp_path):
    """One recording of three speakers, and a TextGrid in grids/ with tiers of two of them."""
    write_lines(tmp_path / "wav.scp", ["r calls/first call.wav"])
    write_lines(tmp_path / "segments", ["Ann_Lee-1 r 1 2", "Ann_Lee-2 r 4 -1", "bob-1 r 1.5 3", "cy-1 r 0 1"])
    write_lines(tmp_path / "utt2spk", ["Ann_Lee-1 Ann_Lee", "Ann_Lee-2 Ann_Lee", "bob-1 bob", "cy-1 cy"])
    ann_phones = [(0, 1, ""), (1, 1.5, "S"), (1.5, 4.25, ""), (4.25, 5, "M")]
    text = format_textgrid(("Ann-Lee - phones", ann_phones), ("bob - phones", [(0, 2, ""), (2, 3, "T"), (3, 5, "")]))
    write_lines(tmp_path / "grids/first call.TextGrid", [text])
    return tmp_path


def test_convert_alignment_cuts_recording_into_segments(spkmi, segmented_data):
    ctm = segmented_data / "phones.ctm"
    assert "1 unlabelled" in spkmi("convert_alignment", segmented_data, segmented_data / "grids", ctm)
    assert read_lines(ctm) == [
        *("Ann_Lee-1 1 0 0.5 S", "Ann_Lee-1 1 0.5 0.5 sil", "Ann_Lee-2 1 0 0.25 sil", "Ann_Lee-2 1 0.25 0.75 M"),
        *("bob-1 1 0 0.5 sil", "bob-1 1 0.5 1 T"),
    ]


def test_convert_alignment_prefers_utterance_file_to_recording_file(spkmi, segmented_data):
    command = ["convert_alignment", segmented_data, segmented_data / "grids", segmented_data / "phones.ctm"]
    spkmi(*command)
    write_lines(segmented_data / "grids/cy-1.TextGrid", [format_textgrid(("phones", [(0, 0.5, "K")]))])
    spkmi(*command)
    assert read_lines(segmented_data / "phones.ctm")[-1] == "cy-1 1 0 0.5 K"
