"""Extractive models: windows in, logits out, and then the best span."""
