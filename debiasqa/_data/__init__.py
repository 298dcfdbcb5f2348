"""From files to checked examples. Nothing here imports torch."""
