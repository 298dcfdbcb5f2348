"""`publish`: one folder with a model's behaviour and its card."""
