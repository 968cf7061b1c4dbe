"""Finds which names are scalars, vectors and matrices: the cheapest way in which all fits."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, ItemsView, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from math import inf
from operator import itemgetter

from derivs.document.infer.algebra import Misfit
from derivs.document.infer.writing import Writer
from derivs.document.notation.tree import REDUCTIONS, Tree, number, tree
from derivs.document.resolve.context import Context
from derivs.document.resolve.draft import Defined, Draft
from derivs.document.skips import Evidence, Missing, Skip

MAX_CONSIDERED, MAX_ATTEMPTS = 1500, 150
# Shapes that cost at most this much more than the cheapest are plausible too.
MARGIN = 0.75
MAX_PLAUSIBLE = 3

# The cost of no, one and two axes beyond a name's subscripts, by how it is printed.
_PLAIN, _BOLD, _CAPITAL = (0, 1, 2.5), (1.1, 0, 2.5), (2, 0.8, 0)
_INDEXED_CAPITAL = (0, 0.6, 1.2)
_CONTRADICTION = 3
_ON_ARRAYS = ("trace", "det", "diag", "logdet", "softmax")
_OPTIONS = {
    "transposed": "Derivatives are read in the transposed layout",
    "entrywise": "Vectors are read as multiplied entry by entry",
}
# "the vector x", or "x is a vector", but not "x is an entry of the vector".
_KIND = re.compile(
    r"(vector|matrix|scalar)s? \||\|(?:(?!\b(?:of|in|from)\b).)*?(vector|matrix|scalar)"
)
_SPACE = re.compile(r"(\\math\w+|\\bm|\\Bbb)?\{?\\?(R|Re|reals?)\}*(?P<power>\^.*)?")


def shaped(draft: Draft, context: Context) -> Writer:
    """The draft, written with the shapes that this reading takes."""
    draft = _with_entries(_with_rows_of_matrices(draft), context)
    mentions = _mentions(draft)
    has_arrays = _shows_arrays(draft, mentions, context)
    if draft.equation and (has_arrays or any(use.args for x in mentions.values() for use in x)):
        raise Skip("an equation that fixes a name holds arrays")
    if _indices_are_labels(draft, mentions, has_arrays, context):
        is_mixed = any(
            len({*uses}) == 2 and not all(x.args for x in uses) for uses in mentions.values()
        )
        is_bare = is_mixed and context.choices.either("bare", "Subscripts are read as left out")
        labelled = _unsubscripted if is_bare else _labelled
        draft = _rewritten(draft, labelled)
        draft.definitions = {
            labelled(Tree("defined", found.indices, key)).text: replace(found, indices=())
            for key, found in draft.definitions.items()
        }
        for f, *by in (part.args for part in draft.parts(*draft.sides) if part.op == "derivative"):
            if f.op == "unknown" and draft.variables(f).isdisjoint(draft.variables(*by)):
                raise Missing(f"the document does not say what `{f.args[0].text}` depends on")
        return Writer(draft, dict.fromkeys(_mentions(draft), 0))
    costs = {key: _costs(key, uses, draft, context, has_arrays) for key, uses in mentions.items()}
    if has_arrays:
        identities = {x for x in costs if _is_identity(x, mentions[x]) and x not in draft.arbitrary}
        costs = {key: cost for key, cost in costs.items() if key not in identities}
    found = _cheapest(draft, costs, frozenset())
    relevant = {option for writer in found for option in writer.relevant} if found else _OPTIONS
    either = context.choices.either
    options = frozenset(
        x for x in _OPTIONS if x in relevant and has_arrays and either(x, _OPTIONS[x])
    )
    found = _cheapest(draft, costs, options) if options else found
    if not found:
        likeliest = {key: min(cost, key=cost.__getitem__) for key, cost in costs.items()}
        try:
            Writer(draft, likeliest, options)
        except Misfit as error:
            raise Skip(f"no shapes fit, for {error.cause}") from None
        raise Skip("no shapes fit")
    writer = context.choices.pick("shapes", found)
    if has_arrays:
        surprise = sum(
            cost[len(writer.axes[key])] - min(cost.values())
            for key, cost in costs.items()
            if key[0].isupper()
        )
        context.doubt("its shapes are guessed", Evidence.SLIP if surprise > 1 else Evidence.REPAIR)
    if writer.is_loose:
        context.doubt("its products do not follow the rules of matrix algebra", Evidence.SLIP)
    return writer


def _cheapest(
    draft: Draft, costs: dict[str, dict[int, float]], options: frozenset[str]
) -> list[Writer]:
    formulas = tuple(draft.sides), tuple(draft.conditions), tuple(draft.definitions.items())
    priors = tuple((key, tuple(cost.items())) for key, cost in costs.items())
    found = _search(*formulas, draft.is_pathwise, priors, options)
    return [Writer(draft, ranks, options) for ranks in found]


@lru_cache(maxsize=64)
def _search(
    sides: tuple[Tree, ...],
    conditions: tuple[Tree, ...],
    definitions: tuple[tuple[str, Defined], ...],
    is_pathwise: bool,
    priors: tuple[tuple[str, tuple[tuple[int, float], ...]], ...],
    options: frozenset[str],
) -> list[dict[str, int]]:
    """The plausible numbers of axes. Most readings of a link differ only after this step."""
    draft = Draft([*sides], [*conditions], dict(definitions), is_pathwise=is_pathwise)
    found, best, attempts = [], inf, 0
    # Numbers of axes that were seen not to fit, whatever those of the other names are.
    misfits: list[ItemsView[str, int]] = []
    for prior, ranks in islice(_by_cost({key: dict(cost) for key, cost in priors}), MAX_CONSIDERED):
        if prior > best + MARGIN or attempts == MAX_ATTEMPTS:
            break
        if any(misfit <= ranks.items() for misfit in misfits):
            continue
        attempts += 1
        try:
            found.append((cost := prior + Writer(draft, ranks, options).cost, ranks))
            best = min(best, cost)
        except Misfit as error:
            if error.part:
                misfits.append(
                    {x: ranks[x] for x in draft.variables(error.part) if x in ranks}.items()
                )
    found.sort(key=itemgetter(0))
    return [ranks for cost, ranks in found[:MAX_PLAUSIBLE] if cost <= best + MARGIN]


def _by_cost(costs: dict[str, dict[int, float]]) -> Iterator[tuple[float, dict[str, int]]]:
    """Every way to give each name a number of axes, the cheapest first."""
    keys = [*costs]
    options = [sorted(costs[key], key=costs[key].__getitem__) for key in keys]
    heap = [(0.0, (0,) * len(keys), 0)]
    while heap:
        _, taken, first = heapq.heappop(heap)
        ranks = {key: own[k] for key, own, k in zip(keys, options, taken, strict=True)}
        yield (total := sum(costs[key][rank] for key, rank in ranks.items())), ranks
        for at in range(first, len(keys)):
            if (k := taken[at] + 1) < len(options[at]):
                step = costs[keys[at]][options[at][k]] - costs[keys[at]][options[at][k - 1]]
                heapq.heappush(heap, (total + step, (*taken[:at], k, *taken[at + 1 :]), at))


def _costs(
    key: str, uses: list[Tree], draft: Draft, context: Context, has_arrays: bool
) -> dict[int, float]:
    most = max(len(use.args) for use in uses)
    parts = draft.parts(*draft.sides)
    limits = {x for p in parts if p.op in REDUCTIONS for end in p.args[1:] for x in end.keys}
    is_entry_of_defined = any(
        p.op == "defined" and len(p.args) > len(draft.definitions[p.text].indices) for p in parts
    )
    if key in limits or key == "N" or not (has_arrays or is_entry_of_defined):
        return {most: 0}
    fullest = [use for use in uses if len(use.args) == most]
    table: tuple[float, ...] = _BOLD if any(use.is_bold for use in fullest) else _PLAIN
    if key[0].isupper() and has_arrays:
        is_whole = any(not use.args for use in uses)
        table = (
            (*_CAPITAL[most:], inf, inf)
            if is_whole
            else table
            if table is _BOLD
            else _INDEXED_CAPITAL
        )
    costs = {most + extra: table[extra] for extra in range(3) if extra < len(table)}
    if any(p.op == "transpose" and p.args[0] in fullest for p in parts):
        costs[most] = inf
    elif key in context.around.transposed and most == 0:
        costs[0] += inf if key[0].isupper() else 2 * _CONTRADICTION
    if (stated := stated_rank(key, context)) is not None:
        costs = {rank: 0 if rank == stated else c + _CONTRADICTION for rank, c in costs.items()}
    return {rank: cost for rank, cost in costs.items() if cost < inf} or {most + 1: 0}


def stated_rank(key: str, context: Context) -> int | None:
    r"""From `\in \mathbb{R}^{n \times p}`, or from "the vector"."""
    for each in context.around.declarations(key):
        if each.sign == r"\in" and (space := _SPACE.fullmatch(each.text)):
            power = (space["power"] or "").strip("^{}")
            axes = [axis for axis in power.split("*") if axis not in ("", "1", "+")]
            return len(each.name.args) + len(axes)
        words = None if each.sign else _KIND.search(each.text)
        if words and each.passage.section == context.around.passage.section:
            return len(each.name.args) + ("scalar", "vector", "matrix").index(words[1] or words[2])
    return None


def _shows_arrays(draft: Draft, mentions: dict[str, list[Tree]], context: Context) -> bool:
    """Whether anything is printed as a whole vector or matrix."""
    parts = draft.parts(*draft.sides)
    inverted = (p.args[0] for p in parts if p.op == "pow" and p.args[1] == tree("neg", number(1)))
    return (
        any(p.op in ("transpose", "norm", "hadamard", "array") or p.is_bold for p in parts)
        or any(p.op == "apply" and p.text in _ON_ARRAYS for p in parts)
        or any(p.op == "name" and not p.args and p.text in context.around.transposed for p in parts)
        or any(p.op == "name" and p.text[0].isupper() for p in inverted)
        or any(len({len(use.args) for use in uses}) > 1 for uses in mentions.values())
        or any((stated_rank(x, context) or 0) > len(uses[0].args) for x, uses in mentions.items())
    )


def _is_identity(key: str, uses: list[Tree]) -> bool:
    """`I` and `I_n` are, but not `I_i`."""
    sized = (len(use.args) < 2 and use.free_indices.isdisjoint("ij") for use in uses)
    return bool(re.fullmatch(r"I(_bb)?(_(\d|[a-zA-Z]+))?", key)) and all(sized)


def _mentions(draft: Draft) -> dict[str, list[Tree]]:
    found = defaultdict(list)
    for part in draft.parts(*draft.formulas):
        if part.op == "name":
            found[part.text].append(part)
    return found


def _indices_are_labels(
    draft: Draft, mentions: dict[str, list[Tree]], has_arrays: bool, context: Context
) -> bool:
    """They may be if no sum or condition uses them. They are if each name has one throughout."""
    parts = draft.parts(*draft.formulas)
    defined = [p for p in parts if p.op == "defined"]
    if (
        any(p.op in (*REDUCTIONS, "entry") or (p.op, p.text) == ("apply", "delta") for p in parts)
        or any(p.op == "compare" and "index" in (x.op for x in p.args) for p in parts)
        or any(p.args != draft.definitions[p.text].indices for p in defined)
    ):
        return False
    if not has_arrays and all(len({*uses}) == 1 for uses in mentions.values()):
        return True
    letters = {index for part in parts for index in part.free_indices}
    is_plain = not any(p.op in ("transpose", "norm") or p.is_bold for p in parts)
    if len(letters) != 1 or not is_plain:
        return False
    return letters.isdisjoint("ij") != context.choices.either("labels", "")


def _unsubscripted(part: Tree) -> Tree:
    return _labelled(replace(part, args=()) if part.op in ("name", "defined") else part)


def _labelled(part: Tree) -> Tree:
    if part.op == "index":
        return replace(part, op="name")
    if part.op not in ("name", "defined") or not part.args:
        return part
    words = ("m" if p.op == "neg" else p.text for index in part.args for p in index.walk())
    return replace(part, text=f"{part.text}_{''.join(words)}", args=())


def _with_rows_of_matrices(draft: Draft) -> Draft:
    """`x_i` and `x_{ij}` belong to `X`. Beside `x_{ij}`, `x_j` is a column."""
    mentions = _mentions(draft)
    wholes = {
        key: key.capitalize()
        for key, uses in mentions.items()
        if key.islower() and all(use.args for use in uses)
        if any(not use.args for use in mentions.get(key.capitalize(), ()))
    }

    def renamed(part: Tree) -> Tree:
        if part.op != "name":
            return part
        pairs = [use.args for use in mentions[part.text] if len(use.args) == 2]
        is_column = (
            len(part.args) == 1 and pairs and all(part.args == p[1:] != p[:1] for p in pairs)
        )
        args = (Tree("colon"), *part.args) if is_column else part.args
        return replace(part, text=wholes.get(part.text, part.text), args=args)

    return _rewritten(draft, renamed)


def _with_entries(draft: Draft, context: Context) -> Draft:
    """Beside a sum of `x_i`, `x_1` may be an entry. One that is summed from 0 starts at `x_0`."""
    mentions, sums = _mentions(draft), (p for p in draft.parts(*draft.sides) if p.op == "sum")
    from_zero = {key for part in sums if part.args[1:2] == (number(0),) for key in part.keys}
    entries = {}
    for key, uses in mentions.items():
        stem, _, label = key.rpartition("_")
        is_array = any(len(use.args) == 1 or use.is_bold for use in mentions.get(stem, ()))
        if label.isdigit() and is_array and not any(use.args or use.is_bold for use in uses):
            entries[key] = stem, int(label) + (stem in from_zero)
    entries = {key: (stem, k) for key, (stem, k) in entries.items() if k}
    if not entries or context.choices.either("entries", "A numbered name is read as no entry"):
        return draft

    def entry(part: Tree) -> Tree:
        stem, k = entries.get(part.text, ("", 0))
        return Tree("name", (number(k),), stem) if k and part.op == "name" else part

    return _rewritten(draft, entry)


def _rewritten(draft: Draft, change: Callable[[Tree], Tree]) -> Draft:
    def rewrite(part: Tree) -> Tree:
        return change(part.map(rewrite))

    return replace(
        draft,
        sides=[*map(rewrite, draft.sides)],
        conditions=[*map(rewrite, draft.conditions)],
        equation=draft.equation and rewrite(draft.equation),
        definitions={
            key: Defined(rewrite(found.body), found.indices, found.formals)
            for key, found in draft.definitions.items()
        },
    )
