"""Training, calibration and prediction, and the run folders that they fill."""
