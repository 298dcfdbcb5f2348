"""Errors, files, the console, validation and the Hub: what every other package may use."""
