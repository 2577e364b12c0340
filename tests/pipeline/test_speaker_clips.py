import numpy as np
from support import write_audio_directory, write_lines

from spkmi.pipeline.make_feats import ExtractionSettings
from spkmi.pipeline.speaker_clips import ClipReader, plan_speaker_groups
from spkmi.storage.data_directory import DataDir


def test_sample_is_bounded_and_halves_share_no_session(tmp_path):
    """Each of 100 speakers has 3 sessions of 5 segments of 20 s. A sample's value is the index of its session."""
    data = write_audio_directory(
        tmp_path / "data", {f"r{index}": np.full(100_000, index, np.int16) for index in range(3)}, 1000
    )
    keys = [(f"s{speaker:02}", session, index) for speaker in range(100) for session in range(3) for index in range(5)]
    rows = {f"{speaker}-{session}-{index}": (speaker, session, 20 * index) for speaker, session, index in keys}
    write_lines(data / "utt2spk", (f"{key} {speaker}" for key, (speaker, _, _) in rows.items()))
    write_lines(data / "utt2session", (f"{key} {session}" for key, (_, session, _) in rows.items()))
    write_lines(
        data / "segments", (f"{key} r{session} {start} {start + 20}" for key, (_, session, start) in rows.items())
    )

    groups = plan_speaker_groups(DataDir.open(data), 0)
    assert len(groups) == 48
    assert groups != plan_speaker_groups(DataDir.open(data), 1)
    halves = ClipReader(1000, ExtractionSettings(), len(groups)).read_halves(groups[0])
    assert [{int(clip.audio.samples[0]) for clip in half} for half in halves] == [{0, 2}, {1}]
    assert [sum(clip.audio.seconds for clip in half) for half in halves] == [75, 75]
    assert max(clip.audio.seconds for half in halves for clip in half) == 10
