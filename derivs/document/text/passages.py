"""A document as a sequence of chains, each with its place and the prose around it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from derivs.document.notation.operators import DELTA, RESPELLED, SIGNS
from derivs.document.text.chains import Chain, Side, chains
from derivs.errors import InputError
from derivs.formula.read.latex.layout import ROW
from derivs.formula.read.latex.tokens import Item, tokenise
from derivs.formula.read.manuscript import read_document
from derivs.formula.read.manuscript.formulas import Equation, Formula
from derivs.formula.scope import MAX_CHARACTERS

_TOKEN = re.compile(r"\\end\s*\{\w+\*?\}|\\[a-zA-Z]+|\\.|[\d.]*\d|[a-zA-Z]+|.")
_BETWEEN_ROWS = re.compile(r"\\(short)?intertext\b")
_D = r"(?:\{ )*(?:d|\\d|\\(?:mathrm|text|textrm|operatorname) \{ d(?: \})?|\\rm d)"
_DERIVATIVE = re.compile(
    rf"\\(partial|nabla|pdv|dv|odv) |\\frac {_D} .*?\}} {_D} |(?<!\S)d (\S+ ){{1,6}}/ d "
    r"|\\frac \{ \\delta [^-+]*?\} \{ \\delta [^-+}]|\\d?dot (\{ \S+ \}|\S+) \( "
    rf"|\\over {_D} |' \( (\\?[a-z]+|\d|T) \) "
    r"|(?<!\S)([fghFGHLlJuvy]|ell|\\(sigma|phi|psi|Phi|tanh|varphi)|[)\]]) (_ \S+ )?"
    r"(\^ (\{ )?)?(' )+(\} )?(\( (\S+ ){1,8}\) |$)"
)
_HINTS = {*SIGNS, DELTA, r"\nabla", "'", r"\pdv", r"\dv", r"\odv", r"\dot", r"\ddot"}
_TRANSPOSING_PRIME = re.compile(
    r"([XZWAxz]|\\beta)( \})? (_ (\{ \S+ \}|\S+) )?(\^ (\{ )?)?' (\} )?"
    r"([A-Za-z] |\\(?!cos|sin|cdot|approx|frac|sqrt|times|in\b|to\b)[a-zA-Z])"
)


@dataclass(eq=False)
class Passage:
    """One chain, and where it stands."""

    chain: Chain
    equation: Equation
    # Its formula's number in the document, and its own among the chains.
    formula: int
    position: int
    section: int
    is_displayed: bool
    before: str
    after: str
    # The sides that it takes over from the display before it, if it starts with `=`.
    inherited: int = 0
    label: str = ""

    @property
    def _own_tokens(self) -> list[Item]:
        inherited = sum(len(side.tokens) + 1 for side in self.chain.sides[: self.inherited])
        return self.chain.tokens[max(inherited - 1, 0) :]

    @property
    def origin(self) -> str:
        own = self._own_tokens
        return self.equation.origin_at(own[0].start) if own else self.equation.origin

    @property
    def latex(self) -> str:
        """As printed, with macros expanded. Without a relation, it is the whole display."""
        text, own = self.equation.text, self._own_tokens
        if self.chain.relations and own:
            last = _TOKEN.match(text, own[-1].start)
            text = text[own[0].start : last.end() if last else len(text)]
        return re.sub(r"\\label\{[^}]*\}", "", text).strip().removeprefix("&").strip()


def has_derivative(tokens: list[Item], primes_count: bool = True) -> bool:
    texts = [token.text for token in tokens]
    if any(token.typed == RESPELLED for token in tokens):
        return True
    if _HINTS.isdisjoint(texts):
        return False
    found = _DERIVATIVE.finditer("".join(f"{text} " for text in texts))
    return any(primes_count or not re.search(r"' (\} )?$|[)\]] '", each[0]) for each in found)


def prose_of(passages: Iterable[Passage]) -> str:
    """In lower case."""
    return " ".join(dict.fromkeys(text for p in passages for text in (p.before, p.after))).lower()


def transposes_by_primes(passages: list[Passage]) -> bool:
    primed = (
        p.chain.tokens for p in passages if "'" in p.equation.text or "prime" in p.equation.text
    )
    return any(_TRANSPOSING_PRIME.search(" ".join(t.text for t in ts) + " ") for ts in primed)


def read_passages(path: Path) -> list[Passage]:
    formulas = read_document(path).formulas
    afters = [formula.before for formula in formulas.all[1:]] + ["".join(formulas.prose)]
    passages: list[Passage] = []
    words: set[str] = set()
    last: Passage | None = None
    for number, (formula, after) in enumerate(zip(formulas.all, afters, strict=False)):
        for chain, equation in _chains(formula, words):
            where = number, len(passages), formula.section, formula.is_displayed
            passages.append(passage := Passage(chain, equation, *where, formula.before, after))
            if not formula.is_displayed:
                continue
            passage.label = _label(passage, formula.has_rows)
            if not chain.sides[0].tokens and last and last.section == passage.section:
                passage.inherited = len(last.chain.sides)
                chain.sides[:1], chain.relations[:0] = last.chain.sides, last.chain.relations
            if chain.relations and not (last and chain in last.chain.remarks):
                last = passage
    return passages


def _chains(formula: Formula, words: set[str]) -> Iterator[tuple[Chain, Equation]]:
    """A formula that cannot be expanded is still split, to tell what it would have said."""
    fault = ""
    try:
        tokens = formula.expanded()
    except InputError as error:
        tokens, fault = formula.tokens[:MAX_CHARACTERS], error.cause
    equation = Equation.of(tokens, formula.tokens[0])
    items = tokenise(equation.text, 0, min(len(equation.text), MAX_CHARACTERS))
    # Words between rows end the row before them.
    breaks = [Item(ROW, found.start()) for found in _BETWEEN_ROWS.finditer(equation.text)]
    items = sorted([*items, *breaks], key=lambda item: item.start) if breaks else items
    if len(equation.text) > MAX_CHARACTERS:
        fault = f"it is longer than {MAX_CHARACTERS} characters"
    try:
        found = chains(items, words)
    except RecursionError:
        found, fault = [Chain([Side(items)])], "it is nested too deeply"
    for chain in found:
        for side in chain.sides:
            side.fault = fault or side.fault
        yield chain, equation


def _label(passage: Passage, has_rows: bool) -> str:
    """A label in the rows of the chain, or else that of a display with one number."""
    text, tokens = passage.equation.text, passage.chain.tokens
    start = text.rfind("\\\\", 0, tokens[0].start) + 1
    rows = text[start : tokens[-1].start] + text[tokens[-1].start :].partition("\\\\")[0]
    own, all_labels = (re.findall(r"\\label\{([^}]*)\}", part) for part in (rows, text))
    return str((own or all_labels * (not has_rows) or [""])[-1])
