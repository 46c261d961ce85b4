"""Watches the traced processes from outside."""
