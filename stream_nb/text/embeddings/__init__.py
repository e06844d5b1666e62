"""Sentence models in ONNX: finding one, pinning it, and turning texts into vectors."""
