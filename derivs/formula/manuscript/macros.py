"""An author's macros: reading their definitions, and expanding them."""

from collections.abc import Mapping
from dataclasses import dataclass

from derivs.errors import InputError, LimitError
from derivs.formula.latex.layout import ARITIES
from derivs.formula.latex.vocabulary import FONTS, SYNONYMS
from derivs.formula.manuscript.stream import Stream, Token, braced, spelled
from derivs.formula.scope import MAX_CHARACTERS

_COMMANDS = (r"\newcommand", r"\renewcommand", r"\providecommand", r"\DeclareRobustCommand")
_DEFS = (r"\def", r"\gdef", r"\edef", r"\xdef")
_DOCUMENT_COMMANDS = (r"\NewDocumentCommand", r"\RenewDocumentCommand", r"\DeclareDocumentCommand")
DEFINERS = frozenset(
    {*_COMMANDS, *_DEFS, *_DOCUMENT_COMMANDS, r"\let", r"\DeclareMathOperator"}
    | {r"\DeclarePairedDelimiter", r"\newenvironment", r"\renewenvironment"}
)


@dataclass(frozen=True)
class Macro:
    body: tuple[Token, ...] = ()
    arity: int = 0
    # The first argument, when the square brackets that would hold it are left out.
    default: tuple[Token, ...] | None = None
    starred: bool = False
    # Why derivs cannot be sure what it means.
    obstacle: str = ""


Macros = Mapping[str, Macro]


def read_definition(definer: Token, stream: Stream, macros: Macros) -> dict[str, Macro]:
    """The macros that one definition makes. An environment makes `\\name` and `\\endname`."""
    stream.accept("*")
    name, origin = spelled(stream.argument(definer)), definer.origin
    if definer.text == r"\let":
        stream.accept("=")
        target = stream.next() or definer
        return {name: macros.get(target.text, Macro((target._replace(frozen=True),)))}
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
        given = spelled(pattern).replace(" ", "")
        arity = given.count("#" if is_def else "m")
        plain = "".join(f"#{i + 1}" if is_def else "m" for i in range(arity))
        is_early = definer.text in _DEFS[2:] and any(token.text in macros for token in body)
        obstacle = f"its definition at {origin} is beyond derivs" * (given != plain or is_early)
        return {name: Macro(tuple(body), arity, obstacle=obstacle)}
    count, default = spelled(stream.optional(definer) or []), stream.optional(definer)
    arity = int(count) if count in tuple("123456789") else 0
    macro = Macro(tuple(stream.argument(definer)), arity, None if default is None else (*default,))
    if definer.text.endswith("environment"):
        return {f"\\{name}": macro, f"\\end{name}": Macro(tuple(stream.argument(definer)))}
    return {} if definer.text == r"\providecommand" and name in macros else {name: macro}


def expand_once(use: Token, macro: Macro, stream: Stream) -> int:
    """Put the macro's body, with its arguments, in front of the stream; return its length."""
    if macro.obstacle:
        cause = f"the macro `{use.text}` cannot be expanded: {macro.obstacle}"
        raise InputError(cause, r"Define it once, with `\newcommand`.", use.origin)
    if macro.starred and not stream.accept("*"):
        stream.optional(use)
    args = []
    if macro.default is not None:
        given = stream.optional(use)
        args.append(
            [t._replace(origin=use.origin) for t in macro.default] if given is None else given
        )
    args += [stream.argument(use) for _ in range(macro.arity - len(args))]
    by_digit = {str(i): arg for i, arg in enumerate(args, 1)}
    tokens: list[Token] = []
    for token in macro.body:
        if tokens and tokens[-1].text == "#" and token.text in by_digit:
            tokens[-1:] = by_digit[token.text]
        else:
            tokens.append(token._replace(origin=use.origin))
        if len(tokens) > MAX_CHARACTERS:
            raise runaway(use)
    stream.push(tokens)
    return len(tokens) + 1


def expand_all(tokens: list[Token], macros: Macros) -> list[Token]:
    stream, work = Stream(tokens), 0
    expanded: list[Token] = []
    while token := stream.next():
        if token.text in macros and not token.frozen:
            work += expand_once(token, macros[token.text], stream)
            if work > MAX_CHARACTERS:
                raise runaway(token)
            continue
        expanded.append(token)
        # In `\frac\a\b` each macro is a whole argument, however long its body.
        command = SYNONYMS.get(token.text, token.text)
        arity = ARITIES.get(command, int(command in FONTS or command == r"\sqrt"))
        ahead: list[Token] = []
        for _ in range(arity):
            if (first := stream.next()) and first.text == "{":
                ahead += braced(stream.until("}", token), first.origin)
            elif first:
                is_whole = first.text in macros and not macros[first.text].arity
                ahead += braced([first], first.origin) if is_whole else [first]
        work += len(ahead) // 10
        stream.push(ahead)
    return expanded


def runaway(use: Token) -> LimitError:
    return LimitError(
        f"the macro `{use.text}` expands to more than {MAX_CHARACTERS} tokens",
        "Check that it does not call itself.",
        use.origin,
    )
