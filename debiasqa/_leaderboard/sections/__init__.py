"""What the pages say. Each module writes one kind of section from the rows."""
