"""Signal processing on samples: denoising, noise and bandwidth analysis, fingerprints and augmentation."""
