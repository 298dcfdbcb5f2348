"""debiasqa beside the transformers Trainer. docs/speed.md gives the method and the figures."""
