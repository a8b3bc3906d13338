"""Runs a job: python launch.py --config=configs/cifar_cbpf.py"""

from cbpf_jax import cli

if __name__ == "__main__":
    cli.main()
