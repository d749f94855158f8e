"""A table of text, and its spelling in Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\textquotedbl{}",
        "`": r"\textasciigrave{}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "≠": r"$\neq$",
        "−": "$-$",
        **dict.fromkeys(map(chr, [*range(32), *range(127, 160)])),  # Control characters are dropped.
        # At the start of a row, these two would be read as part of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)
# TeX joins such pairs into one sign: -- into a dash, '' into a closing quote.
LIGATURE = re.compile(r"([-',])(?=\1)")
# An underscore inside a word, and < or <= before a space, mean nothing in Markdown.
MARKDOWN = re.compile(r"[\\`*\[\]|&~$]|<(?!=? )|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Field:
    """One column of a table."""

    title: str
    cells: Sequence[str]
    numeric: bool = False


@dataclass(frozen=True)
class Table:
    fields: Sequence[Field]
    marked: int | None = None
    """A row that stands out."""

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(field.cells for field in self.fields), strict=True))

    def to_markdown(self) -> str:
        columns = []
        for field in self.fields:
            title, *cells = (MARKDOWN.sub(r"\\\g<0>", _one_line(t)) for t in (field.title, *field.cells))
            width = max(3, *map(len, [title, *cells]))
            pad, rule = (str.rjust, "-" * (width - 1) + ":") if field.numeric else (str.ljust, "-" * width)
            columns.append([pad(text, width) for text in (title, rule, *cells)])
        return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))

    def to_latex(self) -> str:
        columns = [
            [_latex(field.title), *(_latex(cell, field.numeric) for cell in field.cells)]
            for field in self.fields
        ]
        header, *body = (" & ".join(row) + r" \\" for row in zip(*columns, strict=True))
        alignment = "".join("r" if field.numeric else "l" for field in self.fields)
        opening = rf"\begin{{tabular}}{{{alignment}}}"
        return "\n".join([opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _latex(text: str, numeric: bool = False) -> str:
    text = unicodedata.normalize("NFC", _one_line(text)).replace("<=", "≤").replace(">=", "≥")
    text = LIGATURE.sub(r"\1{}", text.translate(LATEX))
    return re.sub(r"(?<!\S)-", "$-$", text) if numeric else text
