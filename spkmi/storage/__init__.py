"""The directories and metadata that spkmi writes: data directories, features, models, scores and rankings."""
