"""Defences. Each is given images and labels, and never the truth about them."""
