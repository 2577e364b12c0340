"""Checks on inputs that span several files: data leakage, feature compatibility, outliers and stale stages."""
