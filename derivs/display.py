"""Lets results draw themselves in a notebook, without loading `show` until one does."""

from importlib import import_module


class Displayed:
    def _repr_html_(self) -> str:
        html: str = import_module("derivs.show.notebook").to_html(self)
        return html
