"""Any result in, the HTML that a notebook shows for it out."""

from collections.abc import Iterator
from html import escape
from importlib import import_module

from derivs.formula.graph import Node, call, symbol
from derivs.model.model import Model
from derivs.show.typeset import to_mathml

# By class name, so that showing a verdict does not load the fitting code.
_VIEWS = {
    "Explanation": ("explanation", "to_html"),
    "Fit": ("fit", "to_html"),
    "Report": ("report_html", "fragment"),
    "Verdict": ("report_html", "fragment"),
}
_CELL = 'style="text-align:left;vertical-align:top;padding:.3em .8em"'


def to_html(result: object) -> str:
    if isinstance(result, Model):
        rows = "".join(
            f"<tr><th {_CELL}>{label}</th><td {_CELL}>{content}</td></tr>"
            for label, content in _model_rows(result)
            if content
        )
        return f"<div><b>{escape(result.title or result.name)}</b><table>{rows}</table></div>"
    module, function = _VIEWS[type(result).__name__]
    return str(getattr(import_module(f"derivs.show.{module}"), function)(result))


def _model_rows(model: Model) -> Iterator[tuple[str, str]]:
    def typeset(node: Node) -> str:
        return to_mathml(node, model.scope)

    def equations(table: str, left: str = "") -> str:
        lines = []
        for name in model.entries.tables[table]:
            arguments = model.entries.arguments.get(name) if table == "define" else None
            head = call(name, [*map(symbol, arguments)]) if arguments else symbol(name)
            body = typeset(model.entries.reading(table, name).node)
            lines.append((left.format(typeset(head)) if name else "") + body)
        return "".join(f'<div style="margin:.2em 0">{line}</div>' for line in lines)

    for label in ("sources", "data", "parameters"):
        declared = [
            f"{typeset(symbol(x))} {escape(str(i))}" for x, i in getattr(model, label).items()
        ]
        yield label, ", &nbsp; ".join(declared)
    yield "assume", ", &nbsp; ".join(typeset(model.read(a).node) for a in model.keys["assume"])
    yield "mixing", equations("mixing", "{} = ")
    yield "inverse", equations("inverse", "{} = ")
    yield "log-densities", equations("densities", "{}: ")
    yield "log-likelihood", equations("loglik")
    yield "where", equations("define", "{} = ")
    yield "claims", escape(", ".join(model.claims))
