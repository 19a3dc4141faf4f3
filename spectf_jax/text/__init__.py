"""Text encoders in Flax, and the on-disk cache of their embeddings."""
