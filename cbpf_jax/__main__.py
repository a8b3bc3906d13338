"""`python -m cbpf_jax` is the command `cbpf`."""

from cbpf_jax import cli

if __name__ == "__main__":
    cli.main()
