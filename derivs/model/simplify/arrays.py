"""Recovers matrix notation from an expanded formula, as short as a textbook prints it.

As with `compact`, the two agree wherever both are defined.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from derivs.errors import LimitError
from derivs.formula.arrays.axes import array, entry, fresh, opened
from derivs.formula.arrays.networks import free_indices
from derivs.formula.arrays.subscripts import affine, settled, tidied
from derivs.formula.domain import Domain
from derivs.formula.floats import exact
from derivs.formula.graph import (
    ONE,
    SAMPLE,
    SAMPLES,
    ZERO,
    Node,
    build,
    index,
    is_per_sample,
    names,
    number,
    plain,
    postorder,
    replace_all,
    rewrite,
    substitute,
    symbol,
    with_args,
)
from derivs.formula.operations import CONDITIONS
from derivs.formula.write.chains import NoMatrixForm
from derivs.formula.write.indices import letters, with_dummies
from derivs.formula.write.matrices import Notation, Vocabulary, without_sample
from derivs.formula.write.text import to_text
from derivs.model.simplify.relations import Shortener

_LONGEST_LIST = 12
# How much longer matrix notation may be than index notation, and still be preferred.
_PREFERENCE = 1.5


@dataclass(frozen=True)
class Name:
    """A formula as written, such as a definition's name, that may stand for an expanded one."""

    written: Node
    value: Node


def in_matrix_notation(
    root: Node, domain: Domain, known: Sequence[Name] = (), vocabulary: Vocabulary | None = None
) -> Node:
    """An expanded formula or condition as written. Free indices keep their names."""
    root = exact(plain(root))
    if root.op in CONDITIONS:
        # Its sides are written one by one, and must not give two indices one letter.
        unnamed = [i for i in free_indices(root) if not str(i.value[0]).isidentifier()]
        if len(unnamed) > 1:
            taken = {*domain.intervals, *(vocabulary or Vocabulary()).taken}
            unused = letters(taken | {i.value[0] for i in root.free})
            root = substitute(root, {i: index(next(unused), i.value[1]) for i in unnamed})
        return with_args(
            root, [in_matrix_notation(a, domain, known, vocabulary) for a in root.args]
        )
    with suppress(LimitError, NoMatrixForm, RecursionError):
        return _Recovery(root, domain, known, vocabulary or Vocabulary()).result
    return with_dummies(root)


class _Recovery:
    def __init__(
        self, root: Node, domain: Domain, known: Sequence[Name], vocabulary: Vocabulary
    ) -> None:
        self.shortener = shortener = Shortener(domain)
        self._present = set(postorder(root))
        used = set(names(root))
        usable = [name for name in known if {*names(plain(name.value))} <= used]
        values = {name.written: self._unified(exact(plain(name.value))) for name in usable}
        spelled = {f"#name{k}": written for k, written in enumerate(values)}
        sampled = {label for label, written in spelled.items() if is_per_sample(values[written])}
        sizes = postorder(*(size for form in domain.forms.values() for size in form.shape))
        self.vocabulary = replace(
            vocabulary,
            taken={*vocabulary.taken, *domain.intervals, *(n.value for n in sizes)},
            per_sample=domain.per_sample | sampled | {*vocabulary.per_sample},
            spelled=spelled,
            is_symmetric=shortener.matcher.is_symmetric,
        )
        # The formulas that show only once they are in matrix notation, such as `diag(w)`.
        self._spotted: dict[Node, Node] = {}
        for label in sorted(spelled, key=lambda label: len(postorder(values[spelled[label]]))):
            self._define(label, spelled[label], values[spelled[label]])
        root = without_sample(self._unified(root))
        self.result = self._in_parts(root)

    def _define(self, label: str, written: Node, value: Node) -> None:
        sample = [fresh(SAMPLES)] * is_per_sample(value)
        value = substitute(value, dict(zip([SAMPLE], sample, strict=False)))
        axes, body = opened(value)
        if len(axes) == 2:
            with suppress(NoMatrixForm):
                if (form := self._written(value)).op == "diag":
                    self._spotted[form] = written
        self.shortener.define(symbol(label, *sample, *axes), body)

    def _unified(self, root: Node) -> Node:
        """In fewer functions: sigmoid(-u) is 1 - sigmoid(u), where the formula holds that too."""

        def unified(node: Node) -> Node:
            match node.op, node.args:
                case (("sigmoid" | "Phi" | "phi") as op, (u,)) if u.op == "neg":
                    if (other := build(op, -u)) in self._present:
                        return other if op == "phi" else 1 - other
            return node

        return settled(rewrite(root, unified))

    def _in_parts(self, root: Node) -> Node:
        """A list or a matrix of blocks, if the formula tells the parts of an axis apart."""
        axes, body = opened(root)
        cuts = [_parts(i, body) for i in axes]
        if not any(parts[1:] for parts in cuts) or len(axes) > 2:
            return self._written(root, zero_fits=True)

        def block(*chosen: tuple[Node, Node]) -> Node:
            own = [ONE if size is ONE else fresh(size) for _, size in chosen]
            at = [tidied(start + i) for (start, _), i in zip(chosen, own, strict=True)]
            return self._written(array(settled(entry(root, at)), [i for i in own if i is not ONE]))

        is_list = [all(size is ONE for _, size in parts) for parts in cuts]
        if len(axes) == 1:
            return Node("literal" if is_list[0] else "concat", tuple(map(block, cuts[0])))
        rows = [[block(row, column) for column in cuts[1]] for row in cuts[0]]
        if any(is_list) and not all(is_list):
            if all(parts[1:] for parts in cuts):
                return self._written(root)
            whole = Node("literal", tuple(item for row in rows for item in row))
            return whole if is_list[0] else Node("transpose", (whole,))
        whole = Node("literal", tuple(Node("literal", tuple(row)) for row in rows))
        if all(is_list):
            return whole
        return Node("block", (whole,)) if cuts[1][1:] else Node("concat", tuple(r[0] for r in rows))

    def _written(self, root: Node, zero_fits: bool = False) -> Node:
        axes, body = opened(root)
        lengths: dict[Node, float] = {}
        for form in self.shortener.forms(body, thorough=True):
            if form is ZERO and zero_fits:
                return ZERO
            whole = array(form, axes)
            notation = Notation(self.vocabulary, whole)
            for written in (notation.whole(whole), *[notation.by_entries(whole)] * bool(axes)):
                written = replace_all(written, self._spotted)
                is_indexed = any(node.value == "array" for node in postorder(written) if node.args)
                lengths[written] = len(to_text(written)) * (_PREFERENCE if is_indexed else 1)
        return min(lengths, key=lengths.__getitem__)


def _parts(i: Node, body: Node) -> list[tuple[Node, Node]]:
    """The stretches of an axis that tests tell apart: what comes before each, and its size."""
    size = i.value[1]
    tests = [node for node in postorder(body) if node.op in ("eq", "le") and node.args[0] is i]
    ends = [test.args[1] for test in tests if not test.args[1].free and not names(test)]
    if ends and size.op == "number" and size.value <= _LONGEST_LIST:
        return [(number(k), ONE) for k in range(int(size.value))]
    forms = {form for end in ends if (form := affine(end)) and size.args}
    ordered = sorted(forms, key=lambda form: form.constant + sum(k for _, k in form.multiples))
    edges = [ZERO, *(form.node for form in ordered), size]
    parts = [(start, tidied(end - start)) for start, end in pairwise(edges)]
    is_sure = all((form := affine(n)) and (form - 1).is_nonnegative() for _, n in parts)
    return parts if is_sure else [(ZERO, size)]
