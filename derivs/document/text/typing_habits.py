"""Turns what authors type into what it prints as: `...`, `a.b`, `log` without its backslash."""

import re
from dataclasses import replace

from derivs.document.notation.names import EITHER_SIGN, FUNCTIONS
from derivs.document.notation.operators import RESPELLED
from derivs.formula.read.latex.tokens import Item
from derivs.formula.read.latex.vocabulary import DOTS, FONTS, SYNONYMS, THIN, TOUCHING

_TYPED_FUNCTION = re.compile(f"({'|'.join(sorted(FUNCTIONS, key=len, reverse=True))})(?=.?$)")
_EULERS_SIGN = re.compile(r"D ([_^] (\{ \S+ \}|\S+) )*[fghFL] \( ")
_OVERLAYS = {rf"\{x}" for x in ("only", "uncover", "visible", "invisible", "onslide", "alert")}
# Runs of tokens, and what each stands for.
_RESPELLED = {
    **dict.fromkeys([". . .", ". .", "* * *", *DOTS], r"\dots"),
    **dict.fromkeys(["= =", "= _ { s e t }", r"= _ { \text { s e t } }"], "="),
    **{"( = 0 )": "= 0", "| |": r"\|", r"\dot (": "* (", r"\dot { (": "* { (", "= >": r"\implies"},
    **{rf"\qty {bracket}": bracket for bracket in ("(", "[", r"\{")},
    **{r"\pm": f"+ {EITHER_SIGN}", r"\mp": f"- {EITHER_SIGN}"},
    **{f"{{ {bracket} }}": bracket for bracket in "()[]"},
    # So that it can be an index, as a Latin letter can.
    **{r"\ell": "ell", r"\pause": "", "@": "*"},
    **{r"\pounds": r"\mathcal { L }", r"\Pi _": r"\prod _", r"\Sigma _ { i =": r"\sum _ { i ="},
}
_RUNS = sorted((tuple(run.split()) for run in _RESPELLED), key=len, reverse=True)
_STARTS = {run[0] for run in _RUNS}


def tidied(tokens: list[Item]) -> list[Item]:
    if not any(token.text == r"\rvert" for token in tokens):
        # With nothing to close it, it is the bar of a condition.
        tokens = [replace(t, text="|") if t.text == r"\lvert" else t for t in tokens]
    tokens = _without_overlays(tokens)
    texts, kept, at = (*(token.text for token in tokens),), list[Item](), 0
    while at < len(tokens):
        token = tokens[at]
        runs = (run for run in _RUNS if texts[at : at + len(run)] == run)
        run = next(runs, ()) if token.text in _STARTS else ()
        if run and _is_meant(run, tokens[at:]):
            new = _RESPELLED[" ".join(run)].split()
            kept += [replace(token, text=text) for text in new[:1]]
            kept += [Item(text, tokens[at + len(run) - 1].start) for text in new[1:]]
            at += len(run)
            continue
        if token.text == "D" and _EULERS_SIGN.match(" ".join(texts[at : at + 16])):
            token = replace(token, text=r"\nabla", typed=RESPELLED)
        kept.append(replace(token, text="*") if _is_product(tokens, at) else token)
        at += 1
    return _with_brackets_outside_fonts(kept)


def _without_overlays(tokens: list[Item]) -> list[Item]:
    r"""A slide's `\only<2>{...}` is what it holds."""
    texts, dropped = [token.text for token in tokens], set[int]()
    for at in (k for k, text in enumerate(texts) if text in _OVERLAYS):
        end = at + 1
        if texts[end : end + 1] == ["<"] and ">" in texts[end:]:
            end = texts.index(">", end) + 1
        dropped |= {*range(at, end)}
        if texts[end : end + 1] == ["{"]:
            dropped |= {end, closing(tokens, end)}
    return [token for at, token in enumerate(tokens) if at not in dropped]


def _is_meant(run: tuple[str, ...], tokens: list[Item]) -> bool:
    if run[0] in (r"\pm", r"\mp"):
        return bool(tokens[1:]) and tokens[1].text != "}"
    if run == (r"\Pi", "_"):
        return "=" in [token.text for token in tokens[3:5]]
    return run != ("|", "|") or (tokens[1].gap == TOUCHING and tokens[0].typed == tokens[1].typed)


def _is_product(tokens: list[Item], at: int) -> bool:
    """Whether it is a full stop between two factors."""
    before, after = tokens[at - 1], tokens[min(at + 1, len(tokens) - 1)]
    is_between = (before.is_letter or before.text in ")}") and after.gap < THIN
    return (
        tokens[at].text == "." and is_between and (after.is_letter or after.text in ("(", r"\frac"))
    )


def _with_brackets_outside_fonts(tokens: list[Item]) -> list[Item]:
    r"""`\mathbf{\beta)}` prints as `\mathbf{\beta})` does."""
    for at in range(len(tokens) - 4):
        font, opener, _, bracket, closer = (token.text for token in tokens[at : at + 5])
        if font in FONTS and (opener, bracket, closer) == ("{", ")", "}"):
            tokens[at + 3], tokens[at + 4] = tokens[at + 4], tokens[at + 3]
    return tokens


def joined(tokens: list[Item], words: set[str]) -> list[Item]:
    """With italic letters joined where they spell a word: `log`, `Loss`, `relu(x)`."""
    joined: list[Item] = []
    at = 0
    while at < len(tokens):
        end, before = at + 1, tokens[at - 1].text if at else ""
        takes_one = before in ("^", "_") or before in FONTS or SYNONYMS.get(before) == r"\frac"
        is_upright = before == "{" and FONTS.get(tokens[at - 2].text) in (
            "text",
            "word",
            "operator",
        )
        while _is_latin(tokens[at]) and not takes_one and end < len(tokens):
            if not _is_latin(tokens[end]) or tokens[end].gap != TOUCHING:
                break
            end += 1
        run = "".join(token.text for token in tokens[at:end])
        after = next((token.text for token in tokens[end : end + 2] if token.text != "&"), "")
        if len(run) > 2 and [before, after, *(t.text for t in tokens[end + 1 : end + 2])] == [
            *"{}_"
        ]:
            words.add(run)
        is_first = all(token.text == "&" for token in tokens[:at]) if at < 3 else False
        parts = _spelling(run, after, words, is_first) if end > at + 1 and not is_upright else []
        for part in parts or [token.text for token in tokens[at:end]]:
            joined.append(replace(tokens[at], text=part) if parts else tokens[at])
            at += len(part) if parts else 1
    return joined


def _is_latin(token: Item) -> bool:
    return len(token.text) == 1 and token.text.isascii() and token.text.isalpha()


def _spelling(run: str, after: str, words: set[str], is_first: bool) -> list[str]:
    if run in words or run.lower() in FUNCTIONS:
        return [run]
    if run[0] == "d" and run[1:] in words:
        return ["d", run[1:]]
    if is_first and after in ("=", "(", "_") and (len(run) > 2 or run.isupper()) and run[0] != "d":
        words.add(run)
        return [run]
    if (found := _TYPED_FUNCTION.search(run)) and found.start() < 3 and run != "cost":
        return [*run[: found.start()], found[0], *run[found.end() :]]
    # As `f(x)` ends in a function's letter, `wx_i` ends in a variable's, but `age_i` is a word.
    is_named = after == "(" or (after in ("_", "}") and re.fullmatch("[a-t]*[eou][a-x]*", run))
    is_letters = re.fullmatch("[i-n]+|(d.)+", run) or len(run) < 4 - bool(is_named)
    return [] if is_letters else [run]


def closing(tokens: list[Item], start: int) -> int:
    depth = 0
    for at in range(start, len(tokens)):
        text = tokens[at].text
        depth += text == "{" or text.startswith(r"\begin")
        depth -= text == "}" or text.startswith(r"\end")
        if depth <= 0:
            return at
    return len(tokens) - 1
