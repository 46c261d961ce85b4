"""Reads and writes a trace's files."""
