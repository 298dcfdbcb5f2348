"""From examples to answers. Nothing above this package knows about tokens, windows or logits."""
