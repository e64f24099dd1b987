"""The first rows of a result, for a prompt or a notebook."""

from html import escape

from . import _native

ROWS_SHOWN = 40


def _printable(cell: str) -> list[str]:
    """The cell's lines. Whoever wrote the table chose its text, so control characters are shown."""
    return [
        "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
        for line in cell.split("\n")
    ]


class Preview:
    def __init__(self, query: _native.Query) -> None:
        rows = query.collect(ROWS_SHOWN + 1).texts()
        is_cut = len(rows) == ROWS_SHOWN + 1
        self.header = [_printable(name) for name in query.columns()]
        self.rows = [[_printable(cell) for cell in row] for row in rows[: -1 if is_cut else None]]
        self.footer = f"the first {ROWS_SHOWN} rows" if is_cut else f"{len(rows)} row(s)"

    def text(self) -> str:
        if not self.header:
            return "done"
        columns = zip(self.header, *self.rows, strict=True)
        widths = [max(len(line) for cell in column for line in cell) for column in columns]

        def lines(row: list[list[str]]) -> list[str]:
            return [
                " | ".join(
                    "".join(cell[index : index + 1]).ljust(width)
                    for cell, width in zip(row, widths, strict=True)
                ).rstrip()
                for index in range(max(map(len, row)))
            ]

        rule = "-+-".join("-" * width for width in widths)
        body = [line for row in self.rows for line in lines(row)]
        return "\n".join([*lines(self.header), rule, *body, f"({self.footer})"])

    def html(self) -> str:
        if not self.header:
            return "<p>done</p>"

        def cells(row: list[list[str]], tag: str) -> str:
            style = "text-align: left; white-space: pre-wrap"
            texts = ("<br>".join(map(escape, cell)) for cell in row)
            return "<tr>" + "".join(f'<{tag} style="{style}">{t}</{tag}>' for t in texts) + "</tr>"

        body = "".join(cells(row, "td") for row in self.rows)
        # Without these classes, Jupyter takes the text between two dollar signs for mathematics.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead>{cells(self.header, 'th')}</thead><tbody>{body}</tbody></table>"
            f"<p>{self.footer}</p>"
        )
