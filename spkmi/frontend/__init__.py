"""Feature extractors (samples to frames), voice activity detection and feature normalisation."""
