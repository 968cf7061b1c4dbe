"""Reads repeated NAME=VALUE options as a mapping."""

import re
from typing import Annotated

import typer

from derivs.errors import InputError

Noise = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAMES=LAW",
        help='The law of what is measured: "x1=normal(x1, 0.02)", "p_1,p_2,p_3=frequencies(1000)".',
    ),
]


def assignments(given: list[str] | None, option: str) -> dict[str, str]:
    found = {}
    for text in given or []:
        # A name may hold one too, as in beta[region=south].
        name, value = (
            part.strip() for part in [*re.split(r"=(?![^[]*])", text, maxsplit=1), ""][:2]
        )
        if not name or not value:
            raise InputError(f"{text!r} is not NAME=VALUE", f"Write {option} v=0.3.", option)
        if name in found:
            raise InputError(f"`{name}` is given twice", "Give it once.", option)
        found[name] = value
    return found
