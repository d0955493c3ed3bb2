"""The shipped ONNX screeners and their cards."""
