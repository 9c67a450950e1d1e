"""The GAN: images from latents, and optionally from classes."""
