"""The infrastructure of a command: options, outputs and their provenance, parallel jobs and launchers."""
