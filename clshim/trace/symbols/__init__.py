"""Symbolizes stacks, and chooses each one's call site."""
