"""Layers, written in `keras.ops`. Images are channels-last."""
