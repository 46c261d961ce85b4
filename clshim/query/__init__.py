"""Answers questions about single calls and objects, and about a running program."""
