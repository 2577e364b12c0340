"""Audio files in common formats, made by the encoders of libsndfile and FFmpeg."""

import io

import av
import numpy as np
import soundfile

RATE = 16000
SOUNDFILE_OPTIONS = {
    "wav": {"format": "WAV"},
    "rifx": {"format": "WAV", "endian": "BIG"},
    "rf64": {"format": "RF64"},
    "w64": {"format": "W64"},
    "aiff": {"format": "AIFF"},
    "caf": {"format": "CAF"},
    "au": {"format": "AU"},
    "flac": {"format": "FLAC"},
    "sphere": {"format": "NIST"},
    "vorbis": {"format": "OGG", "subtype": "VORBIS"},
    "opus": {"format": "OGG", "subtype": "OPUS"},
    "vbr mp3": {"format": "MP3"},
}
# The muxer, the codec and the muxer's options.
PYAV_OPTIONS = {
    "mp3": ("mp3", "libmp3lame", {}),
    "bare mp3": ("mp3", "libmp3lame", {"write_xing": "0", "id3v2_version": "0"}),
    "aac": ("adts", "aac", {}),
    "m4a": ("ipod", "aac", {}),
    "fragmented m4a": ("mp4", "aac", {"movflags": "empty_moov", "frag_duration": "500000"}),
    "alac": ("ipod", "alac", {}),
    "ogg flac": ("ogg", "flac", {}),
    "webm": ("webm", "libopus", {}),
    "live webm": ("webm", "libopus", {"live": "1"}),
    "wma": ("asf", "wmav2", {"packet_size": "400"}),
    "wavpack": ("wv", "wavpack", {}),
}
LOSSLESS = ["wav", "rifx", "rf64", "w64", "aiff", "caf", "au", "flac", "sphere", "alac", "ogg flac", "wavpack"]
LOSSY = [encoding for encoding in (*SOUNDFILE_OPTIONS, *PYAV_OPTIONS) if encoding not in LOSSLESS]

ID3V2 = b"ID3\3\0\0\0\0\x40\0" + b"APIC\xff\xfb\x90\0".ljust(8192, b"\xaa")
ID3V1 = b"TAGA title".ljust(128, b"\0")
APE = b"\1\0\0\0\0\0\0\0Title\0x" + b"APETAGEX\xd0\7\0\0\x2f\0\0\0\1\0\0\0" + bytes(12)


class _Pipe(io.BytesIO):
    def seekable(self):
        return False


def encode_with_pyav(samples, muxer, codec, options=frozendict(), *, rate=RATE, streamed=False, video_seconds=0):
    """Encode 16-bit `samples`. `streamed` writes as to a pipe, and `video_seconds` adds a video track."""
    stream = _Pipe() if streamed else io.BytesIO()
    layout = "mono" if samples.ndim == 1 else "stereo"
    with av.open(stream, "w", muxer, container_options={**options, "fflags": "+bitexact"}) as container:
        track = container.add_stream(codec, rate, layout=layout)
        if codec == "wmav2":
            track.codec_context.bit_rate = 32000
        elif codec == "wavpack":
            track.codec_context.format = "s16p"  # its default is 8 bits
        packets = []
        if video_seconds:
            video = container.add_stream("mpeg4", 1, width=16, height=16)
            image = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            for image.pts in range(video_seconds):
                packets += video.encode(image)
            packets += video.encode(None)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples).reshape(1, -1), "s16", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*packets, *track.encode(frame), *track.encode(None)])
    return stream.getvalue()


def encode_audio(samples, encoding):
    """Return a file with the 16-bit `samples`, of shape (samples,) or (samples, channels), in the named `encoding`."""
    if encoding in PYAV_OPTIONS:
        return encode_with_pyav(samples, *PYAV_OPTIONS[encoding])
    stream = io.BytesIO()
    soundfile.write(stream, samples, RATE, **SOUNDFILE_OPTIONS[encoding])
    return stream.getvalue()
