"""Writes TFLite and ONNX models without TensorFlow or PyTorch."""
