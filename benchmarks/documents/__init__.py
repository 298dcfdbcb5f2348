"""Measurements on questions with several documents. docs/results.md has the commands."""
