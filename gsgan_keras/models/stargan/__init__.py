"""StarGAN: one generator that translates images among many domains (Choi et al., 2018)."""
