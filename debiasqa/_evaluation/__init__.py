"""Scorers, slices and intervals."""
