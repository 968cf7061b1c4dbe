"""The worker process's jobs on a document. It reads the document once, and keeps it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from derivs.document.judging import judge_statement
from derivs.document.text.facts import Text
from derivs.document.text.passages import Passage
from derivs.document.text.statements import statements
from derivs.document.trial import Outcome
from derivs.prove.verdict import Status, Verdict


@lru_cache(maxsize=2)
def _opened(path: Path, token: str) -> tuple[Text, list[Passage]]:
    """The token tells one check of a document from the next, before which it may have changed."""
    text = Text(path.absolute())
    return text, statements(text)


def list_statements(path: Path, token: str) -> Iterator[list[Verdict]]:
    """A row for each, with no verdict yet."""
    rows = []
    for passage in _opened(path, token)[1]:
        origin = (path.parent / passage.origin).as_posix()
        name = passage.label or f"line {origin.rpartition(':')[2]}"
        row = Verdict(Status.UNDECIDED, name=name, model=str(path), origin=origin)
        rows.append(replace(row, display=passage.latex, assumed=()))
    yield rows


def warm_up(path: Path, token: str) -> Iterator[None]:
    _opened(path, token)
    yield None


def judge_row(path: Path, token: str, row: int, seconds: float) -> Iterator[Outcome]:
    text, passages = _opened(path, token)
    yield judge_statement(text, passages[row], seconds)
