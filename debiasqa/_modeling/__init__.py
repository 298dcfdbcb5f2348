"""From examples to windows, batches, logits and answers."""
