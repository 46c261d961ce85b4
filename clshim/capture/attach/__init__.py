"""Loads the shim into a program that is already running."""
