"""One reading of one link, as the keys of a model file."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from derivs.document.infer import domains, doubts
from derivs.document.infer.domains import Bounds
from derivs.document.infer.shapes import shaped
from derivs.document.infer.writing import Writer
from derivs.document.notation import grammar
from derivs.document.notation.choices import Choices
from derivs.document.notation.names import EITHER_SIGN, base_of
from derivs.document.notation.tree import Tree
from derivs.document.resolve.context import Context
from derivs.document.resolve.draft import Draft
from derivs.document.resolve.expectations import LAWS
from derivs.document.resolve.resolving import Resolver
from derivs.document.resolve.surroundings import Surroundings
from derivs.document.skips import Evidence, Missing, Skip
from derivs.document.text.chains import Chain, Side
from derivs.document.text.facts import Definition
from derivs.formula.graph import contains, is_integer, names, plain, postorder
from derivs.model.model import Model

# With these, a formula can hold for small positive values and fail for others.
_BRANCHING = ("sqrt", "asin", "acos", "atan", "acosh", "asec", "acsc", "acot")
_OFF_DIAGONAL = re.compile(r"\b(cross[- ](?!entr|valid)|off.diagonal|another|different|elasticit)")
_RESTRICTING = re.compile(r"\b(if|when|at|for|provided|unless|assuming)\b")


@dataclass(frozen=True, eq=False)
class Inferred:
    keys: dict[str, Any]
    claim: str
    # Where each definition is printed, by its name.
    origins: dict[str, str]
    notes: tuple[str, ...]
    # What casts doubt on it, and the evidence that would outweigh each doubt.
    doubts: dict[str, Evidence]
    # The variables that only the answer has.
    strays: tuple[str, ...]
    # The formulas that must be zero, for the claim to say what the page does.
    zeros: tuple[str, ...]
    is_schematic: bool

    @property
    def needs(self) -> Evidence:
        """What it takes to refute the statement in this reading."""
        return max(self.doubts.values(), default=Evidence.NONE)

    @property
    def assumed(self) -> list[str]:
        keys = self.keys
        return [
            *(f"{name}: {domain}" for name, domain in keys["parameters"].items()),
            *(f"{function}: any function" for function in keys["functions"]),
            *(f"{head} = {body}" for head, body in keys["define"].items()),
            *(
                f"{name}: {domain}, as the equation fixes it"
                for name, domain in keys["unknowns"].items()
            ),
            *keys["equations"].values(),
            *(f"{name} ~ {law}" for name, law in keys["laws"].items()),
            *keys["assume"],
        ]


def infer(
    around: Surroundings, subject: Side, answer: Side, choices: Choices, may_stray: bool = True
) -> tuple[Inferred, list[Definition]]:
    """The reading, and the definitions that it uses."""
    context = Context(around, (subject, answer), choices)
    resolver = Resolver(context)
    draft = resolver.link(subject, answer)
    if draft.constants:
        raise draft.unread or Missing(draft.constants[0])
    draft.conditions += _conditions(resolver, draft)
    for key in sorted(
        draft.variables(*draft.sides) & {d.name.text for d in draft.used if not d.signature}
    ):
        context.doubt(f"`{key}` is read both as a variable and by its definition")
    doubts.survey(draft, context)
    writer = shaped(draft, context)
    counts = not choices.either("count", "") if writer.may_count else False
    sizes = writer.name_sizes(counts)
    strays = [x for x in draft.strays if x not in sizes and (x in writer.axes or base_of(x) != "I")]
    if strays and not may_stray:
        raise Missing(f"`{strays[0]}` is never defined")
    context.doubts = {
        f"`{key}` is never defined": Evidence.CERTAINTY for key in strays
    } | context.doubts
    variables = writer.axes.keys() - {*sizes, *writer.arguments}
    bounds = {key: domains.stated(key, context) for key in writer.axes if key in variables}
    keys = {
        "sizes": sizes,
        "assume": [writer.finished(text) for text in writer.conditions if "~" not in text],
        "parameters": {
            key: _declared(key, Bounds(), writer) for key in bounds if key != draft.unknown
        },
        "define": {head: writer.finished(body) for head, body in writer.definitions.items()},
    }
    _add_functions(keys, bounds, writer)
    claim = writer.finished(" = ".join(writer.sides))
    if draft.unknown and draft.unknown not in bounds:
        raise Missing(f"`{draft.unknown}` is not a variable")
    keys["equations"] = {f"of_{draft.unknown}": writer.equation} if draft.equation else {}
    keys["unknowns"] = {draft.unknown: "real"} if draft.equation else {}
    _add_laws(keys, bounds, writer)
    _narrow(keys, claim, bounds, writer, context)
    origins = {found.name.text: found.passage.origin for found in draft.used}
    zeros = tuple(map(writer.finished, writer.zeros))
    found = Inferred(
        keys,
        claim,
        origins,
        (*choices.notes,),
        context.doubts,
        (*strays,),
        zeros,
        draft.is_schematic,
    )
    return found, draft.used


def model_of(keys: dict[str, Any]) -> Model:
    """Many readings share a model, and with it what has been expanded."""
    return _model(json.dumps(keys))


@lru_cache(maxsize=32)
def _model(keys: str) -> Model:
    return Model(**json.loads(keys))


def _conditions(resolver: Resolver, draft: Draft) -> list[Tree]:
    """Those in the statement's display hold. One in the prose nearby is another reading."""
    context = resolver.context
    around, passage = context.around, context.around.passage
    known = draft.variables(*draft.sides) | {*draft.definitions}
    indices = {index for side in draft.sides for index in side.free_indices}

    def read(chain: Chain) -> Tree | None:
        try:
            found = grammar.parse_condition(Side(chain.tokens).items, context)
        except Skip:
            return None
        if not found.keys:
            return found if found.free_indices and found.free_indices <= indices else None
        is_own = found.keys and found.keys <= known and found.free_indices <= indices
        return resolver.resolve(found, {}) if is_own and "=" not in chain.signs else None

    held, remarks = [], passage.chain.remarks
    for remark in remarks:
        is_range = any("dots" in t.text or t.text == "." for r in remarks for t in r.tokens)
        if remark.relations and (found := read(remark)):
            held.append(found)
        elif _RESTRICTING.search(remark.lead) and remark.relations and not is_range:
            context.doubt("it is restricted to a case that is not read")
    near = [p for p in around.section if p in around.text.comparisons and p.chain not in remarks]
    near = [p for p in near if around.is_near(p) or p.formula == passage.formula + 1]
    near.sort(key=lambda p: abs(p.position - passage.position))
    before = dict(context.doubts)
    others = [*dict.fromkeys(filter(None, (read(p.chain) for p in near)))]
    context.doubts = before
    if chosen := context.choices.pick("condition", [None, *others[:3]]):
        held.append(chosen)
    elif len(indices) > 1 and _OFF_DIAGONAL.search(around.prose):
        # The entries off the diagonal often get a formula of their own, and no condition.
        pair = (Tree("index", text=index) for index in sorted(indices)[-2:])
        is_plain = not any(p.op == "cases" or p.text == "delta" for p in draft.sides[1].walk())
        if is_plain and context.choices.either("diagonal", ""):
            held.append(Tree("compare", (*pair,), "!="))
    return held


def _add_functions(keys: dict[str, Any], bounds: dict[str, Bounds], writer: Writer) -> None:
    """An argument that is an array takes its shape from a variable of its name."""
    draft, keys["functions"] = writer.draft, []
    called = {part.text.rstrip("'") for part in draft.parts(*draft.formulas) if part.op == "apply"}
    scalars = {name: [()] * count for name, count in draft.arbitrary.items() if name in called}
    for name, shapes in (scalars | writer.arguments).items():
        formals = [f"{name}_u{k}" if shape else f"u_{k}" for k, shape in enumerate(shapes, 1)]
        for formal, shape in zip(formals, shapes, strict=True):
            if shape:
                writer.axes[formal], bounds[formal] = [*shape], Bounds()
                keys["parameters"][formal] = _declared(formal, Bounds(), writer)
        value = f": {_declared(name, Bounds(), writer)}" if writer.axes.get(name) else ""
        keys["functions"].append(f"{name}({', '.join(formals)}){value}")


def _add_laws(keys: dict[str, Any], bounds: dict[str, Bounds], writer: Writer) -> None:
    """A variable with a law becomes data, and its axis the samples."""
    keys["laws"] = dict(text.split(" ~ ") for text in writer.conditions if "~" in text)
    keys["data"] = {}
    for key, law in keys["laws"].items():
        _, keys["data"][key], kinds = LAWS[law.partition("(")[0]]
        del keys["parameters"][key], bounds[key]
        for size in writer.axes[key]:
            keys["samples"] = writer.label(size)
        for name in {*re.findall(r"\w+", law)} & bounds.keys():
            if kinds in ("+", "u") or (kinds == "r+" and name in law.partition(",")[2]):
                bounds[name] &= domains.UNIT if kinds == "u" else domains.POSITIVE
        keys["parameters"] |= {
            x: _declared(x, bounds[x], writer) for x in keys["parameters"] if x in bounds
        }


def _declared(key: str, entries: object, writer: Writer) -> str:
    shape = ", ".join(map(writer.label, writer.axes[key]))
    return f"{entries}[{shape}]" if shape else str(entries)


def _narrow(
    keys: dict[str, Any], claim: str, bounds: dict[str, Bounds], writer: Writer, context: Context
) -> None:
    """Give the variables their domains, which depend on the formulas as they expand."""
    choices, model = context.choices, model_of(keys)
    sides = list(model.expand(claim).args)
    subject, answer = ({*names(plain(side))} for side in sides)
    if len(lost := sorted(subject - answer - writer.draft.bound)) > 1:
        context.doubt(
            f"it lacks both `{lost[0]}` and `{lost[1]}`, so may be of something else", Evidence.SLIP
        )
    bounds, conditions = domains.required(sides, bounds)
    keys["assume"] += conditions
    has_root = any(x.op == "pow" and not is_integer(x.args[1]) for x in postorder(*sides))
    if has_root or any(contains(side, *_BRANCHING) for side in sides):
        narrower = choices.pick("domain", [Bounds(), domains.POSITIVE, domains.UNIT])
        is_kinked = contains(sides[0], "abs", "where", "sign") or contains(sides[1], "abs")
        bounds = {key: found if is_kinked else found & narrower for key, found in bounds.items()}
    entries: dict[str, object] = dict(bounds)
    square = [
        x for x in bounds if len(a := writer.axes[x]) == 2 and len({*map(writer.root, a)}) == 1
    ]
    for key in square:
        said = " ".join(each.text for each in context.around.declarations(key))
        is_said = base_of(key) == "Sigma" or re.search("symmetric|definite|covariance", said)
        # An author who transposes a matrix does not take it to be symmetric.
        is_transposed = any(f"{key}.T" in text for text in (claim, *keys["define"].values()))
        is_transposed |= key in writer.oblong
        if is_said or (not is_transposed and choices.either("symmetry", "")):
            is_inverted = any(contains(side, "inverse", "det", "logdet") for side in sides)
            entries[key] = "positive_definite" if is_inverted else "symmetric"
        if is_said and key in context.variables and re.search(r"diag|eye|delta", claim):
            context.doubt(f"conventions differ on derivatives by the symmetric `{key}`")
    for table in ("parameters", "unknowns"):
        keys[table] = {key: _declared(key, entries[key], writer) for key in keys[table]}
    for key in sorted(keys["parameters"].keys() - context.variables):
        kinds = domains.special_values(key, context)
        kinds = [kind for kind in kinds if kind != "shares" or len(writer.axes[key]) in (1, 2)]
        options = ["sign"] if key == EITHER_SIGN else ["", *kinds]
        _specialise(keys, key, choices.pick(f"values of {key}", options), writer)


def _specialise(keys: dict[str, Any], key: str, kind: str, writer: Writer) -> None:
    """Labels that are 0 or 1, labels that are -1 or 1, and shares that sum to 1."""
    raw, parameters = f"{key}_raw", keys["parameters"]
    if kind == "binary":
        parameters[key] = _declared(key, "binary", writer)
    elif kind:
        del parameters[key]
        parameters[raw] = _declared(key, "binary" if kind == "sign" else domains.POSITIVE, writer)
        own = ["i_1", "i_2"][: len(writer.axes[key])]
        total = f"sum({raw}[{', '.join([*own[:-1], 'i_0'])}], i_0)"
        head, entry = (f"{name}[{', '.join(own)}]" for name in (key, raw))
        definition = {key: f"2*{raw} - 1"} if kind == "sign" else {head: f"{entry}/{total}"}
        keys["define"] = definition | keys["define"]
