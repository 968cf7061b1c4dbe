"""Compiles a function's source again, with a hook around each loop, since a `for` offers none.

The hook is the builtin `__loops__`. With it, `for x in items: body` is

    for x in (loop := __loops__.Loop(items, used, targets, names)):
        if loop.is_symbolic: names = loop.values
        body
    else:
        if loop.is_symbolic: targets, names = loop.values

and `[f for x in items]` is `__loops__.gathered([f for x in __loops__.entered(items, used)])`.
"""

import ast
import linecache
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType, FunctionType

HOOK = "__loops__"
_ITERATORS = ("range", "zip", "enumerate")


def with_hooks(function: FunctionType) -> CodeType:
    """Its code stays as it is unless the source that is at hand compiles to that very code."""
    code = function.__code__
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    return _hooked(source, code.co_filename).get(code, code)


@lru_cache(maxsize=16)
def _hooked(source: str, filename: str) -> dict[CodeType, CodeType]:
    try:
        tree = ast.parse(source)
        old = compile(tree, filename, "exec", dont_inherit=True)
        tree = ast.fix_missing_locations(_Hooks().visit(tree))
        new = compile(tree, filename, "exec", dont_inherit=True)
        return dict(zip(_functions(old), _functions(new), strict=True))
    except (SyntaxError, ValueError):
        return {}


def _functions(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from (constant, *_functions(constant))


class _Hooks(ast.NodeTransformer):
    def visit_For(self, node: ast.For) -> ast.For:
        targets = _changed(node.target)
        names = [name for name in _changed(*node.body) if name not in targets]
        used = _used(*node.body)
        self.generic_visit(node)
        loop = f"__loop_{node.lineno}__"

        def setting(listed: list[str]) -> list[ast.stmt]:
            return ast.parse(f"if {loop}.is_symbolic: [{', '.join(listed)}] = {loop}.values").body

        made = _call("Loop", _iterable(node.iter), *map(_listed, (used, targets, names)))
        node.iter = ast.NamedExpr(ast.Name(loop, ast.Store()), made)
        node.body[:0], node.orelse[:0] = setting(names), setting(targets + names)
        return node

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        self.generic_visit(node)
        first, *others = node.generators
        if others or first.ifs or first.is_async or _changed(node.elt):
            return node
        first.iter = _call("entered", _iterable(first.iter), _listed(_used(node.elt)))
        return _call("gathered", node)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        return self.visit_ListComp(node)


def _iterable(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(ast.Name(name) as function, args, keywords) if name in _ITERATORS:
            return _call("iterable", function, *map(_iterable, args), keywords=keywords)
    return node


def _call(name: str, *args: ast.expr, keywords: Sequence[ast.keyword] = ()) -> ast.expr:
    function = ast.Attribute(ast.Name(HOOK, ast.Load()), name, ast.Load())
    return ast.Call(function, [*args], [*keywords])


def _listed(names: list[str]) -> ast.expr:
    return ast.List([ast.Constant(name) for name in names], ast.Load())


def _used(*roots: ast.AST) -> list[str]:
    nodes = (node for root in roots for node in ast.walk(root))
    return [*{node.id: None for node in nodes if isinstance(node, ast.Name) and node.id != HOOK}]


def _changed(*roots: ast.AST) -> list[str]:
    """The names that are assigned or appended to, but not those of a comprehension."""
    found: dict[str, None] = {}
    stack = [*roots]
    while stack:
        match node := stack.pop():
            case ast.Name(name, ast.Store()) | ast.Attribute(ast.Name(name), "append"):
                found[name] = None
            case ast.comprehension():
                stack += [node.iter, *node.ifs]
            case _:
                stack += ast.iter_child_nodes(node)
    return [*found]
