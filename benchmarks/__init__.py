"""Benchmarks. They may reach into the private parts of debiasqa, and are not installed with it."""
