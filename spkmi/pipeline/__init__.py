"""Stages that several commands run, each named after its command, and the components that they share."""
