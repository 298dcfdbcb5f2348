"""The paired difference between two systems."""
