"""Answering and serving, beside the pipeline of transformers 4.57. docs/speed.md has the figures."""
