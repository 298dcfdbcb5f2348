"""What a lazy model can lean on, and passages changed to test it."""
