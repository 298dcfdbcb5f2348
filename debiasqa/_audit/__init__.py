"""Measuring a shortcut in data and in a model, and the report."""
