"""How the audit looks at images: through a pretrained network, a trained one, or neither."""
