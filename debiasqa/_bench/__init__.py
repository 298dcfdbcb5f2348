"""Running a suite: a grid of methods, training subsets, seeds and evaluation sets."""
