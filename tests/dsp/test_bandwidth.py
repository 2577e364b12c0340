import numpy as np
import pytest
from scipy.signal import resample_poly
from support import synthesize_speech

from spkmi.dsp.bandwidth import has_wideband_speech

UPSAMPLERS = {
    "linear": lambda samples: np.interp(np.arange(2 * len(samples)) / 2, np.arange(len(samples)), samples),
    "repeat": lambda samples: samples.repeat(2),
    "polyphase": lambda samples: resample_poly(samples, 2, 1),
}


def test_wideband_speech_is_detected():
    assert has_wideband_speech(synthesize_speech(4, 16000).astype(np.float32))


@pytest.mark.parametrize("method", UPSAMPLERS)
def test_upsampled_telephone_audio_is_not_wideband(method):
    narrowband = resample_poly(synthesize_speech(4, 16000).astype(np.float32), 1, 2)
    assert not has_wideband_speech(UPSAMPLERS[method](narrowband).round().astype(np.float32))
