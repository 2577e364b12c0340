"""One module for each named corpus or directory layout, which converts its files to data directories.

A verification corpus builds a `Protocol`, as librispeech.py does, and an identification corpus writes all/, as timit.py
does. The command is local/prepare_NAME.py. Add it to `LISTING_STEPS` if it lists audio without decoding it.
"""
