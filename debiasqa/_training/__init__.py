"""The training loop, with its checkpoints, validation and teachers."""
