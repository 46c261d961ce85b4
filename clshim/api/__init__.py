"""What `import clshim` and `pytest --clshim` offer. Only the names in `clshim` are public."""
