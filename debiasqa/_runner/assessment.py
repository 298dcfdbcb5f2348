"""Goes once nothing imports it."""

from debiasqa._runner.evaluate import assess as assess
from debiasqa._runner.task import ModelVariants as ModelVariants
