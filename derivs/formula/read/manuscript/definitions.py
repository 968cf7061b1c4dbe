"""Reads the commands by which a manuscript defines macros."""

import re
from dataclasses import replace

from derivs.formula.read.latex.vocabulary import ACCENTS, LETTER_NAMES
from derivs.formula.read.manuscript.macros import Macro, Macros
from derivs.formula.read.manuscript.stream import Stream, Token, braced, spelled

_COMMANDS = (r"\newcommand", r"\renewcommand", r"\providecommand", r"\DeclareRobustCommand")
_XARGS = (r"\newcommandx", r"\renewcommandx")
_DEFS = (r"\def", r"\gdef", r"\edef", r"\xdef")
_DOCUMENT_COMMANDS = tuple(rf"\{x}DocumentCommand" for x in ("New", "Renew", "Provide", "Declare"))
_COPIES = (r"\let", r"\NewCommandCopy", r"\RenewCommandCopy", r"\LetLtxMacro")
# These change the command that they name, in ways that derivs does not follow.
_OPAQUE_NAMES = """newrobustcmd renewrobustcmd csdef csgdef csedef csxdef
    cslet csletcs letcs undef csundef appto gappto eappto xappto preto gpreto patchcmd apptocmd
    pretocmd xpatchcmd g@addto@macro @namedef protected@edef protected@xdef chardef mathchardef
    futurelet pgfmathsetmacro pgfmathtruncatemacro DeclareMathSymbol DeclarePairedDelimiterX
    DeclarePairedDelimiterXPP NewExpandableDocumentCommand RenewExpandableDocumentCommand
    DeclareCommandCopy"""
_OPAQUE = frozenset(f"\\{name}" for name in _OPAQUE_NAMES.split())
DEFINERS = frozenset(
    {*_COMMANDS, *_XARGS, *_DEFS, *_DOCUMENT_COMMANDS, *_COPIES, *_OPAQUE, r"\DeclareMathOperator"}
    | {r"\DeclarePairedDelimiter", r"\newenvironment", r"\renewenvironment", r"\newif"}
)
ALWAYS_GLOBAL = frozenset({r"\gdef", r"\xdef", *_OPAQUE})
_OPERATORS = """frac sqrt binom sum prod partial nabla cdot times log ln exp min max sin cos tan cot
    sec csc arcsin arccos arctan sinh cosh tanh coth"""
# What has a meaning in LaTeX before any author gives it one.
STANDARD = frozenset({*ACCENTS, *(f"\\{name}" for name in (*LETTER_NAMES, *_OPERATORS.split()))})


def read_definition(definer: Token, stream: Stream, macros: Macros) -> dict[str, Macro]:
    """The macros that one definition makes. An environment makes `\\name` and `\\endname`."""
    stream.accept("*")
    opaque = Macro(obstacle=f"its definition at {definer.origin} is beyond derivs")
    is_reordered = stream.accept(r"\expandafter")
    name = spelled(stream.argument(definer))
    if name == r"\csname":
        letters = [t.text for t in stream.until(r"\endcsname", definer)]
        if any(text.startswith("\\") for text in letters):
            pattern = "".join(".*" if text[0] == "\\" else re.escape(text) for text in letters)
            _macros(definer, name, stream, macros)
            return {x: opaque for x in macros if re.fullmatch(pattern, x[1:])}
        name = "\\" + "".join(letters)
    if definer.text in _OPAQUE:
        return {"\\" + name.removeprefix("\\"): opaque}
    defined = _macros(definer, name, stream, macros)
    if definer.text.lower().startswith(r"\provide") and (name in macros or name in STANDARD):
        return {}
    if definer.text == r"\newcommand" and defined[name].differs(macros.get(name, defined[name])):
        obstacle = f"`\\newcommand` defines it a second time at {definer.origin}"
        return {name: replace(defined[name], obstacle=obstacle)}
    return dict.fromkeys(defined, opaque) if is_reordered else defined


def _macros(definer: Token, name: str, stream: Stream, macros: Macros) -> dict[str, Macro]:
    origin = definer.origin
    beyond = f"its definition at {origin} is beyond derivs"
    if definer.text in _OPAQUE:
        return {}
    if definer.text == r"\newif":
        switches = {
            f"\\{name[3:]}{state}": Macro(
                tuple(Token(text, origin) for text in (r"\let", name, rf"\if{state}"))
            )
            for state in ("true", "false")
        }
        return {name: Macro((Token(r"\iffalse", origin, frozen=True),)), **switches}
    if definer.text in _COPIES:
        stream.accept("=")
        target = stream.next() or definer
        if target.text == "{" and definer.text != r"\let":
            target = (stream.until("}", definer) or [definer])[0]
        copy = Macro((target._replace(frozen=True),), obstacle=beyond * (target.text == r"\csname"))
        return {name: macros.get(target.text, copy)}
    if definer.text == r"\DeclareMathOperator":
        word = braced(stream.argument(definer), origin)
        return {name: Macro((Token(r"\operatorname", origin), *word))}
    if definer.text == r"\DeclarePairedDelimiter":
        left, right = stream.argument(definer), stream.argument(definer)
        signs = [Token(text, origin) for text in (r"\left", "#", "1", r"\right")]
        return {name: Macro((signs[0], *left, *signs[1:], *right), 1, starred=True)}
    if definer.text in (*_DEFS, *_DOCUMENT_COMMANDS):
        is_def = definer.text in _DEFS
        pattern = stream.until("{", definer) if is_def else stream.argument(definer)
        body = stream.until("}", definer) if is_def else stream.argument(definer)
        is_early = definer.text in _DEFS[2:] and any(token.text in macros for token in body)
        if is_def:
            between = re.split("#[1-9]", "".join(token.text for token in pattern))
            is_read = all(re.fullmatch(r"[^#]?|\\[a-zA-Z]+", text) for text in between)
        else:
            between = spelled(pattern).replace(" ", "").split("m")
            is_read = not any(between)
        obstacle = beyond * (is_early or not is_read)
        return {name: Macro((*body,), len(between) - 1, obstacle=obstacle, delimiters=(*between,))}
    count, default = spelled(stream.optional(definer) or []), stream.optional(definer)
    arity = int(count) if count in tuple("123456789") else 0
    macro = Macro(tuple(stream.argument(definer)), arity, None if default is None else (*default,))
    if definer.text in _XARGS and default:
        # `[1=x]` is the default of `\newcommand`. Any other makes later arguments optional.
        is_first = spelled(default[:2]) == "1=" and all(t.text != "," for t in default)
        return {name: replace(macro, default=(*default[2:],), obstacle=beyond * (not is_first))}
    if definer.text.endswith("environment"):
        return {f"\\{name}": macro, f"\\end{name}": Macro(tuple(stream.argument(definer)))}
    return {name: macro}
