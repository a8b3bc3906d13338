"""One training loop, its objectives, and prediction."""
