"""Runs a program under the shim and records how the run went."""
