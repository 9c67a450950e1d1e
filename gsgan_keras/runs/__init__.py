"""Run folders: their config, checkpoints and history, and the callbacks that write them."""
