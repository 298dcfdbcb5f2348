"""The one sequence: load, train, calibrate, save, evaluate."""
