"""python wav2vec2_layers.py AUDIO OUT: each layer's mean over time, as a group. It needs torch and transformers."""

import numpy as np
import torch
from clips import RATE, write_vectors
from transformers import AutoFeatureExtractor, Wav2Vec2Model

NAME = "facebook/wav2vec2-base-960h"
processor, model = AutoFeatureExtractor.from_pretrained(NAME), Wav2Vec2Model.from_pretrained(NAME).eval()


@torch.inference_mode()
def compute_layer_means(samples: np.ndarray) -> np.ndarray:
    layers = model(
        **processor(samples, sampling_rate=RATE, return_tensors="pt"), output_hidden_states=True
    ).hidden_states
    return torch.cat(layers).mean(dim=1).ravel().numpy()


layers, units = range(model.config.num_hidden_layers + 1), range(model.config.hidden_size)
write_vectors(compute_layer_means, ((f"layer{layer}.{unit}", f"layer{layer}") for layer in layers for unit in units))
