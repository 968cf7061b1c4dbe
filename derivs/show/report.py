"""A `Report` in, what the terminal shows out: a row for each claim, and each failure in full."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from derivs.prove.verdict import Report, Status, Verdict

_STYLES = {
    Status.PROVED: "green",
    Status.REFUTED: "bold red",
    Status.UNDECIDED: "bold yellow",
    Status.ERROR: "bold magenta",
}
_MAX_NAME = 28
_MAX_FORMULA = 1200


def render(report: Report, width: int) -> RenderableType:
    heading = _text(report.title or report.model, "bold")
    if report.title:
        heading.append_text(_text(f"  {report.model}", "not bold dim"))
    status_width = max(len(verdict.status) for verdict in report)
    name_width = max((len(v.name) for v in report if len(v.name) <= _MAX_NAME), default=0)
    parts: list[RenderableType] = [heading, ""]
    for index, verdict in enumerate(report):
        row = Text("  ")
        row.append(verdict.status.ljust(status_width + 2), _STYLES[verdict.status])
        row.append_text(_text(verdict.name.ljust(name_width), "" if verdict else "bold"))
        if verdict.origin:
            row.append_text(_text(f"  {verdict.origin}", "dim"))
        if verdict and (room := width - row.cell_len - 2) > 12:
            formula = verdict.read_as
            row.append_text(_text(f"  {_shortened(formula, room)}", "dim"))
        row.rstrip()
        if index and (not verdict or not report[index - 1]):
            parts.append("")
        parts += [row, *_details(verdict, indent=4 if width < 60 else status_width + 4)]
    return Group(*parts, "", Text(report.summary, _STYLES[report.status]))


def _details(verdict: Verdict, indent: int) -> Iterator[RenderableType]:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in _facts(verdict):
        table.add_row(label, text)
    if table.rows:
        yield Padding(table, (0, 0, 0, indent), expand=False)


def _facts(verdict: Verdict) -> Iterator[tuple[str, Text]]:
    if verdict.read_as and not verdict:
        yield "read as", _text(_shortened(verdict.read_as, _MAX_FORMULA))
    for note in verdict.notes:
        yield "note", _text(note, "dim" if verdict else "")
    if verdict.conditions:
        yield "where", _text(_shortened(", ".join(verdict.conditions), _MAX_FORMULA), "dim")
    if verdict.point:
        yield "at", _text(verdict.point)
    if verdict.values:
        yield "left", _text(verdict.values[0])
        yield "right", _text(verdict.values[1])
    if verdict.detail and not verdict:
        yield "" if verdict.values else "why", _text(verdict.detail)
    if verdict.diagnosis:
        kind = _text(f"{verdict.diagnosis.kind}: ", "bold")
        yield "cause", Text.assemble(kind, _text(verdict.diagnosis.message))
    if verdict.correction:
        yield "should be", _text(verdict.correction, "green")


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 4].rstrip()} ..."


def _text(content: str, style: str = "") -> Text:
    """Users' text can neither be markup nor steer the terminal."""
    return Text("".join(c if c.isprintable() else " " for c in content), style)
