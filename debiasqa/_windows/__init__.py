"""From examples to tokens, windows and batches, and from logits to spans. It needs no torch."""
