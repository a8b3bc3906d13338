"""The search with a pretrained network, which needs no training."""
