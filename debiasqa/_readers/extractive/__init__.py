"""The reader of a model that answers with a span of the passage."""
