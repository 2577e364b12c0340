"""python egemaps.py AUDIO OUT: the 88 eGeMAPS functionals, in groups. It needs opensmile."""

import re

import opensmile
from clips import RATE, write_vectors

GROUPS = {
    "pitch": "F0semitone",
    "formants": "F[123]",
    "voice_quality": "jitter|shimmer|HNR|logRelF0",
    "timing": ".*(PerSec|SegmentLength)",
    "loudness": "loudness|equivalentSoundLevel",
    "spectrum": "",
}
smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)


def get_group(name: str) -> str:
    return next(group for group, pattern in GROUPS.items() if re.match(pattern, name))


write_vectors(lambda samples: smile(samples, RATE).ravel(), ((name, get_group(name)) for name in smile.feature_names))
