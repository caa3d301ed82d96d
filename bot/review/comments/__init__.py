"""Keeps a pull request's inline comments in line with a verdict. Start at `reconcile`."""
