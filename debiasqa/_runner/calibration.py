"""Goes once nothing imports it."""

from debiasqa._readers.extractive.calibration import plan_tunings as plan_tunings
