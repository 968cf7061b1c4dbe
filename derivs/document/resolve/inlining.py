"""Puts a definition to use: as a quantity of the model, as a function, or written out in place."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace

from derivs.document.notation.names import base_of, unmarked
from derivs.document.notation.tree import DERIVATIVES, REDUCTIONS, Tree, applied, tree
from derivs.document.resolve.choosing import Choosing
from derivs.document.resolve.context import Context
from derivs.document.resolve.draft import Defined
from derivs.document.skips import Skip
from derivs.document.text.facts import Definition

# What formal arguments and indices stand for, while a definition is put in place.
Bindings = Mapping[Tree, Tree]

_ARRAY_SIGNS = (*REDUCTIONS, *DERIVATIVES, "transpose", "norm", "vector")


class Inlining(Choosing, ABC):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._names: dict[tuple[Definition, tuple[str, ...]], str] = {}

    @abstractmethod
    def resolve(self, part: Tree, bindings: Bindings) -> Tree: ...

    def defined(self, found: Definition, name: Tree, args: list[Tree], outer: Bindings) -> Tree:
        self.draft.used.append(found)
        body, signature = self._body(found), self.context.signature(found)
        needs = self.context.around.closure(found)
        pairs = self._matched(name, signature, args, needs)
        needs |= {*map(base_of, needs), *self.context.dependence.reach(needs)}
        # The arguments of the definitions around it reach into it.
        passed = {f: x for f, x in outer.items() if f.keys & needs and f not in pairs}
        own = [f for f in signature if f.op == "name" and f in body.walk()]
        is_only_own = {*passed} <= {*own} and all(f == x for f, x in pairs.items() if f not in own)
        if own and is_only_own and self._is_scalar_function(found, body, own):
            formals = {f: Tree("formal", text=f.text) for f in own}
            key = self._define(found, body, formals, tuple(f.text for f in own))
            return applied(key, *(self.resolve(pairs.get(f, f), outer) for f in own))
        for formal, actual in pairs.items():
            if formal != actual or any(bound.keys & actual.keys for bound in outer):
                if formal.op != "name" or formal.text not in needs:
                    raise Skip(f"`{name.text}` is taken at a point that cannot be put into it")
                passed[formal] = self.resolve(actual, outer)
        return self._quantity(found, name, body, passed)

    def _body(self, found: Definition) -> Tree:
        body = self.context.parse(found.body)
        for inverse in found.inverses:
            body = tree("neg", body) if inverse == "neg" else applied(inverse, body)
        return body

    def _quantity(self, found: Definition, name: Tree, body: Tree, passed: Bindings) -> Tree:
        indices = found.name.args
        # The `n` of `l_n` is only the number of samples.
        if not indices and name.free_indices == {"n"}:
            name = replace(name, args=())
        if all(index.op == "index" for index in indices):
            if not passed and all(index.op != "number" for index in name.args):
                key = self._define(found, body, {}, ())
                defined = self.draft.definitions[key]
                if defined.body.free_indices <= found.name.free_indices:
                    labels = len(indices) - len(defined.indices)
                    return replace(name, op="defined", text=key, args=name.args[labels:])
            if len(name.args) == len(indices):
                given = dict(zip(indices, name.args, strict=True))
                return self._inside(found, body, {**passed, **given})
        raise Skip(f"`{name.text}` has other subscripts than at {found.passage.origin}")

    def _matched(
        self, name: Tree, signature: list[Tree], args: list[Tree], needs: frozenset[str]
    ) -> dict[Tree, Tree]:
        """The argument for each formal one. Authors list more of them, fewer, or none."""
        is_permuted = args != signature and {*args} == {*signature} and name.text in ("L", "ell")
        if len(args) == len(signature) and not is_permuted:
            pairs = dict(zip(signature, args, strict=True))
            if any(not f.keys & needs and f.args != a.args for f, a in pairs.items()):
                self.context.doubt(f"`{name.text}` is given an argument that it does not use")
            return {f: a for f, a in pairs.items() if f.keys & needs or not _is_plain(a, f)}
        pairs = {}
        for arg in args:
            if arg in signature or (arg.op == "pow" and _is_plain(arg.args[0], arg)):
                continue
            if arg.op != "name":
                raise Skip(f"`{name.text}` is given other arguments than its definition lists")
            formals = [*signature, *(Tree("name", text=x) for x in sorted(needs) if not signature)]
            same = (
                f for f in formals if f.op == "name" and f.text in (arg.text, unmarked(arg.text))
            )
            if (formal := next(same, None)) and (signature or arg.text != formal.text or arg.args):
                pairs[formal] = arg
            elif unmarked(arg.text) != arg.text:
                raise Skip(f"`{name.text}` is taken at a point that cannot be put into it")
        return pairs

    def _is_scalar_function(self, found: Definition, body: Tree, formals: list[Tree]) -> bool:
        """Whether it can be a function of the model. Any other definition is put in place."""
        others = [p for p in body.walk() if p.op == "name" and p not in formals]
        if (
            body.has("call", *_ARRAY_SIGNS)
            or found.name.args
            or any(p.is_bold for p in body.walk())
        ):
            return False
        keys, around = {f.text for f in formals}, self.context.around
        inner = (d for p in others for d in around.definitions(p.text)[:1] if not d.signature)
        return (
            len(keys) == len(formals)
            and not any(p.args or base_of(p.text) in keys for p in others)
            and not any(keys & around.closure(d) for d in inner)
        )

    def _define(
        self, found: Definition, body: Tree, formals: Bindings, arguments: tuple[str, ...]
    ) -> str:
        if (found, arguments) not in self._names:
            resolved = self._inside(found, body, formals)
            key = found.name.text
            while key in self.draft.definitions or key in self.draft.variables(resolved):
                key += "_of"
            self._names[found, arguments] = key
            # The `n` of `R_n` is only a label.
            indices = found.name.args * bool(resolved.free_indices)
            self.draft.definitions[key] = Defined(resolved, indices, arguments)
        return self._names[found, arguments]

    def _inside(self, found: Definition, body: Tree, bindings: Bindings) -> Tree:
        self.open.append(found.name.text)
        try:
            return self.resolve(body, bindings)
        finally:
            self.open.pop()


def _is_plain(actual: Tree, formal: Tree) -> bool:
    """Whether an argument only says what a quantity depends on."""
    return actual == formal or (actual.op == "name" and unmarked(actual.text) == actual.text)
