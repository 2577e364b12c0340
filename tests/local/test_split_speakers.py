import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter, resample_poly
from support import read_fields, synthesize_speech, write_feature_directory, write_lines

from spkmi.dsp.bandwidth import has_wideband_speech
from spkmi.io.text_tables import read_keyed_table
from spkmi.io.wav_scp import read_recording


@pytest.fixture
def write_audio(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_audio(name, samples, rate=8000):
        (path := Path("voices", name)).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, rate)

    return write_audio


def write_voices(write_audio, layout, voices=8, takes=4, rate=8000):
    for voice in range(voices):
        for take in range(takes):
            write_audio(
                layout.format(voice=voice, take=take, session=take % 2), synthesize_speech(1, rate, voice, take), rate
            )


def run_split(spkmi, *options):
    spkmi("prepare_folder", "voices", "all")
    return spkmi("split_speakers", *options, "all", "data")


def get_error(spkmi, *options):
    spkmi("prepare_folder", "voices", "all")
    return spkmi.expect_error("split_speakers", *options, "all", "data")


def read_table(name):
    return read_keyed_table(Path(name))


def test_subset_and_trials_keep_sessions_together(spkmi, write_audio):
    write_voices(write_audio, "{voice}/{session}/{take}.wav", voices=3, takes=6)
    write_audio("alone/0/0.wav", synthesize_speech(1, 8000, 9))
    spkmi("prepare_folder", "voices", "all")
    for count, expected_count in ((2, 2), (5, 3)):
        spkmi("subset_data", "--per-speaker", count, "--rest", "test", "all", "enroll")
        assert set(read_table("enroll/utt2session").values()).isdisjoint(read_table("test/utt2session").values())
        assert (len(read_table("enroll/utt2spk")), len(read_table("test/utt2spk"))) == (3 * expected_count + 1, 9)

    first = write_lines(Path("first"), (name for name in read_table("all/utt2spk") if name.endswith("-0")))
    spkmi("subset_data", "--utterances", first, "--rest", "test", "all", "enroll")
    assert "9 target and 45 impostor trials; 6 within a session" in spkmi("make_trials", "enroll", "test", "trials")
    assert {test.split("-")[1] for _, test, label in read_fields(Path("trials")) if label == "target"} == {"1"}


@pytest.mark.parametrize(
    ("layout", "voices", "takes", "pattern"),
    [
        ("{voice}/{take}.wav", 5, 4, "8 speakers.* got 5"),
        ("set/{voice}/{take}.wav", 8, 1, r"got 1 \(set\).* level.*--metadata"),
        ("{voice}/{take}.wav", 9, 1, "got 0 of 9"),
        ("{voice}/{take}.wav", 8, 2, "target trials, got 4"),
    ],
)
def test_insufficient_data_is_rejected(spkmi, write_audio, layout, voices, takes, pattern):
    write_voices(write_audio, layout, voices, takes)
    assert re.search(pattern, get_error(spkmi))


def test_session_count_is_checked_before_decoding(spkmi, write_audio):
    write_voices(write_audio, "{voice}/a/{take}.wav")
    write_audio("0/b/0.wav", synthesize_speech(1, 8000, 0, 9))
    Path("voices/1/a/damaged.wav").write_bytes(b"RIFF")
    assert re.search("got 1.*--use-sessions", get_error(spkmi))
    assert "4 tested" in run_split(spkmi, "--use-sessions", "false", "--skip-bad", "true")


def test_long_recordings_are_cut_within_one_set(spkmi, write_audio, rng):
    for voice in range(8):
        for take in range(2):
            write_audio(f"{voice}/{take}.wav", rng.normal(0, 0.1, 400_000) * np.repeat(rng.random(500), 800))
        write_audio(f"{voice}/short.wav", synthesize_speech(1, 8000, voice))
    run_split(spkmi)
    assert read_table("data/enroll/wav.scp").keys().isdisjoint(read_table("data/test/wav.scp"))
    assert {float(end) for _, _, _, end in read_fields(Path("data/background/segments"))} == {1, 16.667, 33.333, 50}


def test_speech_channel_is_selected_in_wav_scp(spkmi, write_audio):
    write_voices(write_audio, "{voice}/{take}.wav", takes=3)
    for voice in range(8):
        write_audio(
            f"{voice}/right.wav", np.column_stack([np.zeros(8000, np.int16), synthesize_speech(1, 8000, voice, 7)])
        )
    run_split(spkmi)
    sources = read_table("data/measured/wav.scp").items()
    assert {(name.endswith("right"), "--channel 1" in entry) for name, entry in sources} == {
        (True, True),
        (False, False),
    }
    assert not list(Path("data").glob("*/segments"))


def test_segments_of_two_channels_get_separate_recordings(spkmi, tmp_path):
    entries, segments = [], []
    for voice in range(8):
        channels = [synthesize_speech(2, 8000, voice, take) for take in range(2)]
        soundfile.write(tmp_path / f"{voice}.wav", np.column_stack(channels), 8000)
        entries.append(f"r{voice} " + (f"cat {tmp_path}/{voice}.wav |" if voice == 0 else f"{tmp_path}/{voice}.wav"))
        segments += [
            f"{voice}-{channel}{start} r{voice} {start} {start + 1} {channel}" for channel in (0, 1) for start in (0, 1)
        ]
    write_lines(tmp_path / "all/wav.scp", entries)
    write_lines(tmp_path / "all/segments", segments)
    write_lines(tmp_path / "all/utt2spk", (f"{line.split()[0]} {line[0]}" for line in segments))
    spkmi("split_speakers", tmp_path / "all", tmp_path)
    assert ["0-10", "r0-channel1", "0.0", "1.0"] in read_fields(tmp_path / "measured/segments")
    for voice in (0, 1):
        audio = read_recording(read_table(tmp_path / "measured/wav.scp")[f"r{voice}-channel1"])
        np.testing.assert_array_equal(audio.samples, synthesize_speech(2, 8000, voice, 1))


def read_used_utterances():
    return [name for directory in ("background", "enroll", "test") for name in read_table(f"data/{directory}/utt2spk")]


@pytest.mark.parametrize("copy_layout", ["{voice}/{take}_b.wav", "{voice}/copies/{take}_b.wav"])
def test_modified_copies_count_once(spkmi, write_audio, rng, copy_layout):
    jingle = synthesize_speech(2, 8000, voice=9) / 40000
    for voice in range(8):
        speech = [synthesize_speech(seconds, 8000, voice, take) / 80000 for take, seconds in enumerate((4, 4, 4, 1))]
        originals = [np.r_[jingle, speech[0]], np.r_[jingle, speech[1]], *speech[2:]]
        second_microphone = lfilter([1, -0.3], [1], np.roll(originals[0], 6)) + rng.normal(0, 2e-4, 48000)
        copies = [second_microphone, originals[1][4000:], originals[2][:-4000], originals[3] / 2]
        for take, (original, copy) in enumerate(zip(originals, copies, strict=True)):
            write_audio(f"{voice}/{take}.wav", original)
            write_audio(copy_layout.format(voice=voice, take=take), copy)
    run_split(spkmi)
    assert sorted(read_used_utterances()) == [f"{voice}-{take}" for voice in range(8) for take in range(4)]


def test_copied_features_count_once(spkmi, tmp_path, rng):
    originals = {f"s{speaker}-{index}": rng.normal(size=(60, 5)) for speaker in range(8) for index in range(4)}
    copies = {f"{name}_b": 2 * frames + 7 + rng.normal(0, 0.05, frames.shape) for name, frames in originals.items()}
    spkmi("split_speakers", write_feature_directory(tmp_path / "all", originals | copies), tmp_path)
    assert read_table(tmp_path / "measured/utt2spk").keys() == originals.keys()


def test_pair_within_one_recording_is_omitted(spkmi, tmp_path, rng):
    matrices = {f"s{speaker}-{index}": rng.normal(size=(60, 5)) for speaker in range(6) for index in range(2)}
    data = write_feature_directory(tmp_path / "all", matrices | {"s0-2": matrices["s0-0"], "s5-2": matrices["s0-1"]})
    pairs = write_lines(tmp_path / "pairs", ["1 s0-0 s0-1", "1 s0-0 s0-2", "0 s0-0 s1-0"])
    spkmi("split_speakers", "--trials", pairs, data, tmp_path)
    assert [row[1] for row in read_fields(tmp_path / "test/trials")] == ["s0-1", "s1-0"]
    assert "s5-2" not in read_table(tmp_path / "background/utt2spk")


def test_two_sided_call_requires_channel(spkmi, write_audio):
    write_voices(write_audio, "{voice}/{take}.wav", takes=3)
    turn = np.pad(synthesize_speech(1, 8000, 0, 8), (0, 8000))
    write_audio("0/call.wav", np.column_stack([turn, turn[::-1]]))
    assert re.search("0-call: .*--channel", get_error(spkmi))
    run_split(spkmi, "--channel", 0)


def test_recording_under_two_speakers_is_excluded(spkmi, write_audio):
    write_voices(write_audio, "{voice}/{take}.wav")
    write_audio("0/copy.wav", synthesize_speech(1, 8000, 1, 0))
    run_split(spkmi)
    assert read_table("all/utt2spk").keys() - read_used_utterances() == {"0-copy", "1-0"}


def test_upsampled_audio_is_not_wideband(rng):
    upsampled = resample_poly(synthesize_speech(3, 8000).astype(float), 2, 1)
    assert has_wideband_speech(synthesize_speech(3, 16000).astype(float))
    assert not has_wideband_speech(upsampled.round())
    assert not has_wideband_speech(upsampled + rng.normal(0, upsampled.std() / 30, len(upsampled)))


def test_band_is_detected_from_audio(spkmi, write_audio):
    write_voices(write_audio, "{voice}/{take}.wav", rate=16000)
    assert "wide band" in run_split(spkmi)
    for voice in range(3):
        for take in range(4):
            write_audio(
                f"{voice}/{take}.wav", resample_poly(synthesize_speech(1, 8000, voice, take) / 40000, 441, 80), 44100
            )
    assert "telephone band" in run_split(spkmi)
    assert "5 kHz" in Path("data/corpus.json").read_text()


def test_large_corpus_is_subsampled(spkmi, tmp_path):
    sizes = [400, *[3] * 2999, *[1] * 1000]
    frames = np.zeros((2, 2))
    write_feature_directory(
        tmp_path / "all",
        {f"s{speaker:04}-{index:03}": frames for speaker, size in enumerate(sizes) for index in range(size)},
    )
    assert "2000 background and 500 tested" in spkmi("split_speakers", tmp_path / "all", tmp_path)
    for name in ("background", "test"):
        assert max(map(len, read_fields(tmp_path / name / "spk2utt"))) <= 1 + 50
