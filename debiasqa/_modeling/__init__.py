"""From examples to windows, batches and logits."""
