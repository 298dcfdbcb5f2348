"""From answers to scores and reports. Nothing here imports torch."""
