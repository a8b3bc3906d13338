"""The search with small networks that are trained on the set."""
