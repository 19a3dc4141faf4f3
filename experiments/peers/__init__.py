"""Scripts that run third-party forecasters. They do not import spectf_jax."""
