import gzip
import statistics

import pytest
from support import read_fields, read_lines, write_lines


def test_align_phones_matches_reference_and_uses_lexicon(spkmi, shared, tmp_path):
    spkmi("prepare_speechocean", shared / "corpora/speechocean762", tmp_path)
    data = tmp_path / "subset"
    for name in ("utt2spk", "wav.scp", "text"):
        write_lines(data / name, read_lines(tmp_path / "all" / name)[:6])
    first, second, *others = read_lines(data / "text")
    write_lines(data / "text", [first.title() + ".", second.split()[0] + " QWZX", *others])
    assert "5 utterances aligned; 1 failed" in spkmi("align_phones", data, tmp_path / "a.ctm")
    assert "qwzx" in (tmp_path / "a.ctm.unaligned").read_text()
    with gzip.open(shared / "corpora/speechocean762-train-phones.ctm.gz", "rt") as stream:
        # The reference has the start times of frames, which are 7.8 ms before the boundaries.
        expected = {(row[0], round(float(row[2]) + 0.0078, 4), row[4]) for row in map(str.split, stream)}
    matches = [(row[0], float(row[2]), row[4]) in expected for row in read_fields(tmp_path / "a.ctm") if row[2] != "0"]
    assert sum(matches) > 0.7 * len(matches)

    write_lines(data / "text", [first.replace("BEAR", "QWZX"), second, *others])
    spkmi(
        "align_phones",
        "--nj",
        1,
        "--lexicon",
        write_lines(tmp_path / "lex", ["QWZX B EH1 R"]),
        data,
        tmp_path / "b.ctm",
    )
    assert set(read_lines(tmp_path / "a.ctm")) < set(read_lines(tmp_path / "b.ctm"))


@pytest.fixture
def transcripts(shared, tmp_path):
    """The words of three short LibriSpeech utterances, whose data directory is `tmp_path`."""
    utterances = [
        (name, words, path.with_name(f"{name}.flac"))
        for path in sorted((shared / "corpora/LibriSpeech/dev-clean").glob("*/*/*.trans.txt"))
        for name, *words in read_fields(path)
        if 7 <= len(words) <= 12 and max(map(len, words[1:-1])) >= 7 and path.with_name(f"{name}.flac").exists()
    ][:3]
    write_lines(tmp_path / "utt2spk", (f"{name} s" for name, _, _ in utterances))
    write_lines(tmp_path / "wav.scp", (f"{name} {audio}" for name, _, audio in utterances))
    return {name: words for name, words, _ in utterances}


def align_transcripts(spkmi, data, transcripts):
    """Return the summary of align_phones, and the start time and name of each utterance's non-silent phones."""
    write_lines(data / "text", (" ".join([name, *words]) for name, words in transcripts.items()))
    summary = spkmi("align_phones", "--nj", 1, data, data / "phones.ctm")
    return summary, {
        name: [
            (float(row[2]), row[4]) for row in read_fields(data / "phones.ctm") if row[0] == name and row[4] != "SIL"
        ]
        for name in transcripts
    }


def test_align_phones_keeps_times_around_unknown_word(spkmi, transcripts, tmp_path):
    _, reference = align_transcripts(spkmi, tmp_path, transcripts)
    # An appended underscore makes the longest word out-of-vocabulary.
    longest = {name: max(words[1:-1], key=len) for name, words in transcripts.items()}
    modified = {name: [word + "_" * (word is longest[name]) for word in transcripts[name]] for name in transcripts}
    summary, actual = align_transcripts(spkmi, tmp_path, modified)
    assert "3 utterances aligned" in summary
    for name, phones in actual.items():
        noise_index = next(i for i, (_, phone) in enumerate(phones) if phone == "spn" != reference[name][i][1])
        following_count = len(phones) - noise_index - 1
        expected = [*reference[name][: noise_index + 1], *reference[name][-following_count:]]
        assert [start for start, _ in phones] == pytest.approx([start for start, _ in expected], abs=0.051)


def test_align_phones_rejects_wrong_transcript_by_score(spkmi, transcripts, tmp_path):
    _, second, third = transcripts
    swapped = {second: transcripts[third][:5], third: transcripts[second][:5]}
    assert "1 utterances aligned; 2 failed" in align_transcripts(spkmi, tmp_path, transcripts | swapped)[0]
    assert (tmp_path / "phones.ctm.unaligned").read_text().count("acoustic score") == 2


def test_align_phones_has_no_offset_from_manual_boundaries(spkmi, shared, tmp_path):
    paths = {path.parent.name: path for path in sorted((shared / "corpora/timit-sample").glob("*/sa1.sph"))}
    write_lines(tmp_path / "utt2spk", (f"{name} s" for name in paths))
    write_lines(tmp_path / "wav.scp", (f"{name} {path}" for name, path in paths.items()))
    transcripts = {name: path.with_suffix(".txt").read_text().split()[2:] for name, path in paths.items()}
    offsets = [
        start - int(reference_start) / 16000
        for name, phones in align_transcripts(spkmi, tmp_path, transcripts)[1].items()
        for reference_start, _, reference_phone in read_fields(paths[name].with_suffix(".phn"))
        for start, phone in phones
        if phone.lower() == reference_phone and abs(start - int(reference_start) / 16000) < 0.04
    ]
    assert len(offsets) > 100 and abs(statistics.median(offsets)) < 0.004


def test_align_phones_rejects_wrong_transcript_with_unknown_word(spkmi, transcripts, tmp_path):
    _, second, third = transcripts
    swapped = {second: [*transcripts[third], "QWZX"], third: ["QWZX", *transcripts[second]]}
    assert "1 utterances aligned; 2 failed" in align_transcripts(spkmi, tmp_path, transcripts | swapped)[0]
