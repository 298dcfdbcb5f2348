"""Goes once nothing imports it."""

from debiasqa._runner.load import load_stack as load_stack

fit = None
