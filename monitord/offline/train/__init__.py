"""From labelled recordings to an ONNX screener and its card."""
