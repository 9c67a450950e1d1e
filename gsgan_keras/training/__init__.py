"""The models and their training steps."""
