"""A manuscript's files in, its displayed equations out, each with the macros then in force."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from derivs.errors import InputError, LimitError
from derivs.files import read_text
from derivs.formula.manuscript.macros import (
    DEFINERS,
    Macro,
    Macros,
    expand_once,
    read_definition,
    runaway,
)
from derivs.formula.manuscript.stream import File, Stream, Token, spelled

MAX_BYTES = 5_000_000
MAX_FILES = 1000
MAX_EXPANSION = 300_000

ONE_NUMBER = ("equation", "multline", "dmath", "displaymath")
MANY_NUMBERS = ("align", "eqnarray", "gather", "flalign", "alignat", "IEEEeqnarray")
_VERBATIM = ("verbatim", "Verbatim", "lstlisting", "minted", "comment", "filecontents")
_INPUTS = {r"\input": ".tex", r"\include": ".tex", r"\subfile": ".tex"}
_INPUTS |= {r"\usepackage": ".sty", r"\RequirePackage": ".sty"}
_SHAPING = {r"\begin", r"\end", r"\label", "\\\\", r"\nonumber", r"\notag", r"\input"}
# These take their branches in braces, or are no tests at all.
_NO_FI = re.compile(r"\\if(f|thenelse|toggle|bool|boolexpr|def|undef|csdef|blank|str.*)")


@dataclass(frozen=True)
class Display:
    """One math environment."""

    environment: str
    tokens: list[Token]
    macros: dict[str, Macro]


class Document:
    """One pass over the manuscript, in the order in which TeX reads it."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        # What each file held, or None if it was missing.
        self.texts: dict[Path, str | None] = {}
        self.labels: dict[str, list[tuple[Token, Display | None]]] = defaultdict(list)
        self._stream = Stream()
        # The macros of each open group, and whether each open test has a known outcome.
        self._groups: list[Macros] = [{}]
        self._tests: list[bool] = []
        self._flags = {r"\iftrue": True, r"\iffalse": False}
        self._display: Display | None = None
        self._work = self._size = self._files = 0
        self._open(path, Token("", ""))
        while token := self._stream.next(skips_prose=self._display is None):
            self._read(token)
        if self._display:
            name, origin = self._display.environment, self._display.tokens[0].origin
            raise InputError(
                f"`\\begin{{{name}}}` is never ended", f"Add `\\end{{{name}}}`.", origin
            )

    def is_current(self) -> bool:
        return all(
            text == (_load(path) if path.is_file() else None) for path, text in self.texts.items()
        )

    def _read(self, token: Token) -> None:
        text, macros = token.text, self._groups[-1]
        if text in macros and not token.frozen and _shapes(text, macros):
            self._expand(token)
        elif text in DEFINERS:
            self._define(token)
        elif text in (r"\begin", r"\end"):
            self._environment(token)
        elif text == r"\label":
            label = token._replace(text=spelled(self._stream.argument(token)))
            self.labels[label.text].append((label, self._display))
            self._keep(token._replace(text=f"\\label{{{label.text}}}"))
        elif text in _INPUTS:
            self._input(token)
        elif text not in macros and self._conditional(token):
            pass
        elif self._display:
            self._keep(token)
        elif text in ("{", "}", r"\begingroup", r"\endgroup"):
            self._group(opens=text in ("{", r"\begingroup"))
        elif text in (r"\verb", r"\endinput", r"\url") and isinstance(file := self._top(), File):
            if text == r"\verb":
                file.at += 1 + file.text.startswith("*", file.at)
            file.skip_past(
                {r"\verb": file.text[file.at - 1 : file.at], r"\url": "}"}.get(text, "\0")
            )

    def _top(self) -> Token | File | None:
        return self._stream.pending[-1] if self._stream.pending else None

    def _keep(self, token: Token) -> None:
        if self._display:
            self._display.tokens.append(token)

    def _group(self, opens: bool) -> None:
        if opens:
            self._groups.append(self._groups[-1])
        elif len(self._groups) > 1:
            self._groups.pop()

    def _expand(self, use: Token) -> None:
        macro = self._groups[-1][use.text]
        if macro.obstacle and not self._display:
            return
        self._work += expand_once(use, macro, self._stream)
        if self._work > MAX_EXPANSION:
            raise runaway(use)

    def _define(self, definer: Token) -> None:
        known = self._groups[-1]
        defined = read_definition(definer, self._stream, known)
        for name, macro in defined.items():
            differs = name in known and spelled(known[name].body) != spelled(macro.body)
            if differs and not all(self._tests):
                obstacle = f"a test that derivs cannot decide redefines it at {definer.origin}"
                defined[name] = replace(macro, obstacle=obstacle)
            elif self._display and name != r"\arraystretch":
                defined[name] = replace(macro, obstacle="it is defined inside the equation")
        reach = len(self._groups) if definer.text in (r"\gdef", r"\xdef") else 1
        self._groups[-reach:] = [{**macros, **defined} for macros in self._groups[-reach:]]
        if self._display:
            self._display.macros.update(defined)

    def _environment(self, edge: Token) -> None:
        name = spelled(self._stream.argument(edge))
        opens, kind = edge.text == r"\begin", name.removesuffix("*")
        authors = f"\\{name}" if opens else f"\\end{name}"
        if f"\\end{name}" in self._groups[-1] and authors in self._groups[-1]:
            self._expand(edge._replace(text=authors))
        elif self._display and (opens or kind != self._display.environment):
            self._keep(edge._replace(text=f"{edge.text}{{{name}}}"))
        elif opens and kind in _VERBATIM and isinstance(file := self._top(), File):
            file.skip_past(f"\\end{{{name}}}")
        elif name == "document":
            if not opens:
                self._stream.pending[-1:] = []
        else:
            self._group(opens)
            self._display = None
            if opens and kind in (*ONE_NUMBER, *MANY_NUMBERS):
                if kind in ("alignat", "IEEEeqnarray"):
                    self._stream.argument(edge)
                self._display = Display(kind, [edge._replace(text="&")], dict(self._groups[-1]))

    def _conditional(self, token: Token) -> bool:
        """Follow `\\iffalse` and the flags of `\\newif`; read both branches of any other test."""
        text = token.text
        setting = re.fullmatch(r"\\(\w+)(true|false)", text)
        if text == r"\newif":
            self._flags[spelled(self._stream.argument(token))] = False
        elif setting and (flag := rf"\if{setting[1]}") in self._flags:
            self._flags[flag] = setting[2] == "true"
            if not all(self._tests):
                del self._flags[flag]
        elif text in self._flags:
            if self._flags[text] or self._skip_branch() == r"\else":
                self._tests.append(True)
        elif self._is_test(text) and not self._display:
            self._tests.append(False)
        elif text == r"\fi" and self._tests:
            self._tests.pop()
        elif text == r"\else" and self._tests and self._tests[-1]:
            self._skip_branch()
            self._tests.pop()
        else:
            return False
        return True

    def _is_test(self, text: str) -> bool:
        is_authors = text in self._groups[-1]
        return text.startswith(r"\if") and not is_authors and not _NO_FI.fullmatch(text)

    def _skip_branch(self) -> str:
        depth = 0
        while token := self._stream.next(skips_prose=True):
            if not depth and token.text in (r"\else", r"\fi"):
                return token.text
            depth += self._is_test(token.text) - (token.text == r"\fi")
        return ""

    def _input(self, command: Token) -> None:
        file = self._top()
        if isinstance(file, File) and (bare := re.match(r"[\w./-]+", file.text[file.at :][:255])):
            given, file.at = bare.group(), file.at + bare.end()
        else:
            self._stream.optional(command)
            given = spelled(self._stream.argument(command))
        suffix = _INPUTS[command.text]
        for name in reversed(given.split(",") if suffix == ".sty" else [given]):
            path = self.folder / (name.strip().removesuffix(suffix) + suffix)
            if suffix == ".tex" and not _exists(path) and _exists(self.folder / name):
                path = self.folder / name
            if not _exists(path):
                self.texts |= {path: None} if len(name) < 255 and "\0" not in name else {}
            elif suffix == ".tex" or path not in self.texts:
                self._open(path, command)

    def _open(self, path: Path, command: Token) -> None:
        name = (
            path.relative_to(self.folder) if path.is_relative_to(self.folder) else path
        ).as_posix()
        if any(isinstance(file, File) and file.name == name for file in self._stream.pending):
            raise InputError(f"`{name}` inputs itself", "Break the cycle.", command.origin)
        text = self.texts[path] = _load(path)
        self._size, self._files = self._size + len(text), self._files + 1
        if self._size > MAX_BYTES or self._files > MAX_FILES:
            raise _too_large(command.origin)
        self._stream.pending.append(File(name, text))


def _exists(path: Path) -> bool:
    return len(path.name) < 255 and path.is_file()


def _load(path: Path) -> str:
    if path.exists() and not (path.is_file() and path.stat().st_size <= MAX_BYTES):
        raise _too_large(str(path))
    return read_text(path)


def _too_large(place: str) -> LimitError:
    cause = f"a manuscript is at most {MAX_FILES} text files, of {MAX_BYTES} bytes in all"
    return LimitError(cause, "Name the .tex file that holds the equations.", place)


def _shapes(name: str, macros: Macros) -> bool:
    r"""Whether a macro, like `\be`, can start, end, break or label an equation."""
    seen, stack = {name}, [name]
    while stack:
        for token in macros[stack.pop()].body:
            if token.text in _SHAPING:
                return True
            if token.text in macros and token.text not in seen:
                seen.add(token.text)
                stack.append(token.text)
    return False
