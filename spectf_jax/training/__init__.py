"""The train step and the training loop for any network, and significance tests of gains."""
