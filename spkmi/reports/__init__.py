"""HTML reports: a page and its plots for verification, identification, speaker information and one trial."""
