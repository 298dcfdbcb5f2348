"""debiasqa beside the pipeline of transformers 4.57. docs/answering.md gives the method and the figures."""
