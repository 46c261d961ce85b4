"""A module per output. Nothing here analyses."""
