"""Reads and validates the files of a trace."""
