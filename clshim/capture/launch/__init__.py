"""Starts a program under the shim, and stands in for it until it ends."""
