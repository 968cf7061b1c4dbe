"""An author's macros, and their expansion."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from derivs.errors import InputError, LimitError
from derivs.formula.read.latex.layout import ARITIES
from derivs.formula.read.latex.vocabulary import FONTS, SYNONYMS
from derivs.formula.read.manuscript.stream import Stream, Token, braced, spelled
from derivs.formula.scope import MAX_CHARACTERS


@dataclass(frozen=True)
class Macro:
    body: tuple[Token, ...] = ()
    arity: int = 0
    # The first argument, when the square brackets that would hold it are left out.
    default: tuple[Token, ...] | None = None
    starred: bool = False
    # Why derivs cannot be sure what it means.
    obstacle: str = ""
    # As in `\def\f[#1,#2]`: the token before the arguments, and that after each. Any may be empty.
    delimiters: tuple[str, ...] = ()

    def differs(self, other: "Macro") -> bool:
        one, two = (
            (m.arity, m.obstacle, m.default and spelled(m.default), [t.text for t in m.body])
            for m in (self, other)
        )
        return one != two


Macros = Mapping[str, Macro]


def reached(name: str, macros: Macros) -> Iterator[tuple[Token, ...]]:
    """The body of a macro, and those of all the macros that it can call."""
    seen, stack = {name}, [name]
    while stack:
        yield (body := macros[stack.pop()].body)
        called = {token.text for token in body if token.text in macros and not token.frozen}
        stack += called - seen
        seen |= called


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
    opener, *ends = macro.delimiters or [""] * (1 + macro.arity - len(args))
    if opener and not stream.accept(opener):
        raise InputError(f"`{use.text}` lacks its `{opener}`", "Use it as defined.", use.origin)
    args += [stream.until(end, use) if end else stream.argument(use) for end in ends]
    by_digit = {str(i): arg for i, arg in enumerate(args, 1)}
    tokens: list[Token] = []
    body = iter(macro.body)
    for token in body:
        # `##` leaves the `#` of an inner definition.
        if token.text == "#" and (after := next(body, token)).text in by_digit:
            tokens += by_digit[after.text]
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
        f"the macro `{use.text}` expands to too many tokens",
        "Check that it does not call itself.",
        use.origin,
    )
