"""Phonetic methods for identification: phone classes, alignment, frame sampling, the ratio search and frame weights."""
