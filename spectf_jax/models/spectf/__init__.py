"""The paper's network and its layers."""
