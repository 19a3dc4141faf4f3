"""Hub files, safetensors and transformer blocks, for text and for Chronos-2."""
