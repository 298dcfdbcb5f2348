"""Goes once no test patches it."""

import sys

from debiasqa._runner import train

sys.modules[__name__] = train
