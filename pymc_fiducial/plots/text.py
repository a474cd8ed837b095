"""Users' names as text in figures."""

import unicodedata


def literal(text: object, width: int | None = None) -> str:
    """Return `text` as a string that Matplotlib draws as it reads, never as mathematics.

    Control characters, which fonts lack, become spaces. A name longer than `width` loses its
    middle, since items often differ only in their ending.
    """
    name = "".join(" " if unicodedata.category(c) == "Cc" else c for c in str(text))
    if width is not None and len(name) > width:
        ending = width // 3
        name = name[: width - ending - 1] + "\N{HORIZONTAL ELLIPSIS}" + name[len(name) - ending :]
    return name.replace("$", r"\$")
