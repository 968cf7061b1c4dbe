"""Markdown, with what Quarto, R Markdown, MyST, GitHub and Jupyter add to it."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from derivs.formula.read.manuscript.formats.source import DEFINITION, ENVIRONMENT, Source

_IN_PARAGRAPH = r"(?:\\.|[^\\\n]|\n(?![ \t]*\n))"
_PARTS = re.compile(
    r"<!--.*?(?:-->|\Z)|\\\$"
    r"|\{math\}`(?P<role>[^`]+)`|\$`(?P<quoted>[^`]+)`\$"
    r"|<script type=\"math/tex(?:; *mode=display\">(?P<script>.*?)|\">(?P<span>.*?))</script>"
    # Hugo and blogdown protect formulas from Markdown by setting them as code.
    r"|`\$\$(?P<protected>[^`]+?)\$\$`|`\$(?P<protected_inline>[^`$\n]+)\$`"
    rf"|(?P<ticks>`++){_IN_PARAGRAPH}+?(?P=ticks)"
    r"|\{\{<\s*include\s+(?P<included>[\w./-]+)\s*>\}\}|in_header: *\"?(?P<header>[\w./-]+)"
    rf"|(?P<definition>{DEFINITION})"
    rf"|\$\$(?P<dollars>\s*+(?:\\begin(?:(?!\$\$).)*+|(?:(?!\$\$){_IN_PARAGRAPH})*+)\s*)\$\$"
    r"(?:[ \t]*(?:\{#(?P<quarto>[^\s}]+)[^}\n]*\}|\((?P<myst>[\w:.-]+)\)[ \t]*$))?|\$\$"
    rf"|\\\\?\[(?P<brackets>\s*+(?:(?!\\\\?\]){_IN_PARAGRAPH})*+\s*)\\\\?\]"
    rf"|(?P<bare>{ENVIRONMENT}(?:(?!\n#).)*?\\end\{{(?P=environment)\}})"
    # A price is no formula.
    rf"|\$(?!\d[^$]*\s\$)(?P<dollar>(?:(?!\$){_IN_PARAGRAPH})++)\$(?!\d)"
    rf"|\\\\?\((?P<round>(?:(?!\\\\?\)){_IN_PARAGRAPH})++)\\\\?\)"
    r"|(?P<heading>\x01)",
    re.DOTALL | re.MULTILINE,
)
_DISPLAYED = ("dollars", "brackets", "bare", "protected", "script")
_INLINE = ("dollar", "round", "role", "quoted", "protected_inline", "span")
_HEADING = "\x01"
# Quarto's examples and exercises start afresh, as after a heading.
_EPISODE = re.compile(r"^:::+ *\{#ex[mr]-", re.MULTILINE)
_COLON_FENCE = re.compile(
    r"^(:::+)\{math\}(?P<inside>(?:(?!\n:::).)*+\n)\1", re.MULTILINE | re.DOTALL
)
# The fences that hold prose.
_DIRECTIVE = re.compile(
    r"\{(=(la)?tex|prf:\w+|note|tip|hint|warning|important|admonition|dropdown|margin|exercise"
    r"|solution|proof|theorem|lemma|definition|example|remark)\b"
)
_MAX_DIRECTIVE_DEPTH = 5


def from_markdown(text: str) -> Source:
    rows = [re.sub(r"^(\s*>)+ ", "", row) for row in text.replace(_HEADING, "").split("\n")]
    rows = _COLON_FENCE.sub(r"```{math}\g<inside>```", "\n".join(rows)).split("\n")
    text = _EPISODE.sub(_HEADING, "\n".join(_without_code(rows)))
    ends = [found.start() for found in re.finditer("\n", text)]
    source, done, is_protected = Source(), 0, "`$$" in text
    for part in _PARTS.finditer(text):
        source.prose(text[done : part.start()], bisect_left(ends, done) + 1)
        done, line = part.end(), bisect_left(ends, part.start()) + 1
        if kind := next((kind for kind in (*_DISPLAYED, *_INLINE) if part[kind]), ""):
            if kind == "protected_inline" and not is_protected:
                continue
            is_displayed = kind in _DISPLAYED or _fills_line(part)
            label = part["quarto"] or part["myst"] or ""
            source.formula(_unescaped(part[kind]), line, is_displayed, label)
        elif part["definition"]:
            source.definition(part[0], line)
        elif name := part["included"] or part["header"]:
            source.add(f"\\input{{{name}}}", line)
        elif part["heading"]:
            source.add(r"\section{}", line)
    source.prose(text[done:], bisect_left(ends, done) + 1)
    return source


def _without_code(rows: list[str], depth: int = 0) -> list[str]:
    """The same number of lines, with code blanked and each fence of mathematics as `$$`."""
    from markdown_it import MarkdownIt

    rows = rows[:]
    for block in MarkdownIt().disable("inline").parse("\n".join(rows)):
        start, end = block.map or (0, 0)
        if block.type == "heading_open" and block.markup.startswith("#"):
            rows[start] = _HEADING + rows[start]
        elif block.type == "fence":
            inside = block.content.split("\n")[:-1]
            kept = list(_fenced(block.info.strip(), inside, depth))
            rows[start:end] = (kept + [""] * (end - start))[: end - start]
        elif block.type == "code_block" and not re.search(r"\$|\\[a-zA-Z\[]", block.content):
            # Authors indent formulas too, so only what cannot be one is taken for code.
            rows[start:end] = [row * bool(re.search(r"[_^&]", row)) for row in rows[start:end]]
    return rows


def _fenced(info: str, inside: list[str], depth: int) -> Iterator[str]:
    if info.startswith(("math", "{math}")):
        options = dict(re.findall(r"^\s*:(\w+):\s*(\S*)", "\n".join(inside), re.MULTILINE))
        label = options.get("label") or options.get("name")
        yield "$$" + f"\\label{{{label}}}" * bool(label)
        yield from (row if re.match(r"\s*(?!:\w+:)\S", row) else "%" for row in inside)
        yield "$$"
    elif _DIRECTIVE.match(info) and depth < _MAX_DIRECTIVE_DEPTH:
        yield from ["", *_without_code(inside, depth + 1)]


def _fills_line(part: re.Match[str]) -> bool:
    """An inline formula with a line to itself is meant as a display."""
    before = part.string[part.string.rfind("\n", 0, part.start()) + 1 : part.start()]
    after = part.string[part.end() : part.end() + 80].partition("\n")[0]
    return not re.sub(r"<[^<>]*>|&\w+;|[\s.,*\\-]", "", before + after)


def _unescaped(latex: str) -> str:
    """Without the backslashes that only keep Markdown from reading emphasis."""
    latex = latex.replace(r"\*", "*") if r"\\*" not in latex else latex
    return re.sub(r"(?<!\\)\\_(?=[{\\]|\w(?!\w))", "_", latex)
