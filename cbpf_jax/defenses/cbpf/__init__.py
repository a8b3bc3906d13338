"""CBPF: seed, train a composite backdoor, separate."""
