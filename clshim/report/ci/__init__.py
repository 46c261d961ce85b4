"""Formats for continuous integration."""
