"""Stored models: the model directory, its card, ONNX and PyTorch."""
