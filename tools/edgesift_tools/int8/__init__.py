"""Float ONNX to quantized ONNX, and that one graph on to TFLite."""
