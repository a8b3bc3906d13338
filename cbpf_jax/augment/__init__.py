"""Augmentation that runs on the device, inside the training step."""
