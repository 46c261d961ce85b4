"""Records the running interpreter, with no launcher."""
