"""A released import path: `from spkmi.io.features import Features`. The class is in spkmi.storage.features."""

lazy from spkmi.storage.features import Features

__all__ = ["Features"]
