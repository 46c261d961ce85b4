"""Decides which findings fail a run, and compares two runs."""
