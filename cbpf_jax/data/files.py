"""File names as ids."""

from cbpf_jax.data.source import Problem

LINE_BREAK = Problem("skipped", "its name holds a line break, so keep.txt could not list it", True)


def one_line(name: str) -> str:
    """The name, with escapes if it holds a line break."""
    return name if "".join(name.splitlines()) == name else repr(name)[1:-1]
