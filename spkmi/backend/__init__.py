"""From features to calibrated LLRs: scoring backends, NAP, score normalisation and calibration."""
