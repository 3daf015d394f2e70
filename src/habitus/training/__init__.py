"""The one training loop: devices, precision, early stopping and checkpoints."""
