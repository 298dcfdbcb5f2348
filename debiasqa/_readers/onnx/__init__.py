"""A span model as an ONNX graph."""
