"""The plots. Each module draws one kind from a board's rows, with what `drawing` and `styles` give it."""
