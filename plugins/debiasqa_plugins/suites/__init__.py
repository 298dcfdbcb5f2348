"""The suites that `debiasqa bench` knows by name, and the figures that the CF-EQA paper published."""
