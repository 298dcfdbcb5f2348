"""Proving and measuring CUDA on a node without a network. docs/gpu-check.md says how."""
