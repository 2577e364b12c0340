"""Held-out speaker information: bits that persist across sessions, for speakers that no model was trained on."""
