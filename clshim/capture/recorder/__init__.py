"""The recorder: the shim and a shell script, for machines that have no Python."""
