"""Writes tables into docs/results.md, between its `<!-- SOURCE: NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path

_PAGE = Path(__file__).parents[1] / "docs" / "results.md"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def write_tables(source, tables):
    page = _PAGE.read_text()
    for name, text in tables.items():
        marked = re.compile(rf"(<!-- {source}: {name} -->\n).*?(<!-- end -->)", re.DOTALL)
        page = marked.sub(lambda match, text=text: f"{match[1]}{text}\n{match[2]}", page)
    _PAGE.write_text(page)
