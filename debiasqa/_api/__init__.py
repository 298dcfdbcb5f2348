"""The public functions and classes, apart from the commands that have a package of their own."""
