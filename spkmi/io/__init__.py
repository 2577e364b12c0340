"""External file formats: audio, text tables, Kaldi files, trials and alignments. Functions here take paths."""
