"""Find and remove answer-position bias in extractive question answering."""
