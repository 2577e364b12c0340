"""Verification and identification metrics, their bootstrap intervals, and speaker folds."""
