"""Numbers as Fortran reads them from a line of text."""

import re


def fortran_number(text: str) -> float:
    """Read a number whose exponent may be marked by D. Anything else is a ValueError."""
    return float(text.lower().replace("d", "e"))


def leading_numbers(line: str) -> list[float]:
    """The numbers that start a line, with spaces or commas between them, up to any comment."""
    numbers = []
    for word in re.findall(r"[^\s,]+", re.split("[#!]", line)[0]):
        try:
            numbers.append(fortran_number(word))
        except ValueError:
            break
    return numbers
