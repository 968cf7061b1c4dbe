"""The jobs of the worker process, each of which yields ever fuller verdicts on a claim.

The last verdict that arrives in time stands, so a slow diagnosis never costs a refutation.
"""

import pickle
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

from derivs.errors import InputError, at
from derivs.formula import floats
from derivs.formula.arrays.axes import shape, tabulated
from derivs.formula.arrays.matrices import transpose
from derivs.formula.arrays.ranks import NAMED
from derivs.formula.graph import ONE, ZERO, Node, contains, names, plain, postorder, rewrite
from derivs.formula.laws.notation import MOMENTS
from derivs.formula.operations import SUMS
from derivs.formula.read.text import read_text
from derivs.formula.scope import Reading, Scope
from derivs.model.calculus.held import doubt
from derivs.model.file import load
from derivs.model.model import Model
from derivs.model.notation import in_own_names
from derivs.prove.algebra.sums import refuse_loose_samples
from derivs.prove.arrays.definedness import facts_of
from derivs.prove.decision import Counterexample, Decision, decide, is_empty, proves
from derivs.prove.diagnosis import diagnose
from derivs.prove.diagnosis.arrays.case import ArrayCase, is_on_arrays
from derivs.prove.diagnosis.case import Case, Repair
from derivs.prove.diagnosis.corrections import Style, right_formula
from derivs.prove.implicit.decision import with_equations_assumed
from derivs.prove.verdict import Diagnosis, Status, Verdict, printed

# A token that tells one opening of a model from another, and the pickled model or its path.
Handle = tuple[str, bytes]

_DIAGNOSIS_SECONDS = 1.5
_ASKING = ("partial", "total", "fixed", "jacobian", "loglik", *MOMENTS, "integral_over")


@lru_cache(maxsize=8)
def _model(handle: Handle) -> Model:
    return load(pickle.loads(handle[1]))


def open_model(handle: Handle) -> Iterator[tuple[str, dict[str, Any]]]:
    model = _model(handle)
    yield model.title, model.claims


def warm_up(handle: Handle, timeout: float) -> Iterator[None]:
    """Do what a claim should not be charged for."""
    _model(handle)
    if timeout < 2:
        import sympy  # noqa: F401

        import derivs.formula.read.latex  # noqa: F401
    yield None


@lru_cache(maxsize=8)
def vet_model(handle: Handle, seconds: float) -> tuple[None, ...]:
    """Refuse an empty domain, a mass other than 1, and an inverse that the engine refutes."""
    model = _model(handle)
    deadline = time.monotonic() + seconds
    with at(model.place):
        if model.domain.assumptions and is_empty(model.domain, deadline):
            raise InputError(
                "the domain is empty",
                "Remove the assumption that contradicts another, or a declared interval.",
                "assume",
            )
        if model.unknowns and is_empty(with_equations_assumed(model.domain), deadline):
            remedy = "Correct them, or widen the unknowns' domains."
            raise InputError("they have no solution in the domain", remedy, "[equations]")
        for variable in model.calculus.random_variables:
            with at(f"[laws] {', '.join(variable.variables)}"):
                decide(variable.premise, ONE, model.domain, deadline)
        for source, formula in model.inverse.items():
            with at(f"[inverse] {source}"):
                found = decide(
                    model.comparable(formula), model.scope.variable(source), model.domain, deadline
                )
                if example := found.counterexample:
                    point = ", ".join(f"{name} = {x}" for name, x in example.point.items())
                    raise InputError(
                        f"it does not undo [mixing]: at {point} it is {example.left}",
                        "Correct the formula, or narrow the domain to one branch with `assume`.",
                    )
    return ()


def judge_claim(handle: Handle, timeout: float, claim: Any) -> Iterator[Verdict]:
    model = _model(handle)
    reading = model.read(claim)
    if reading.node.op == "tuple":
        yield from _judge_each(model, reading, timeout)
    elif reading.node.op in ("equation", "eq"):
        yield from judge(model, reading, reading.node.args, _is_latex(claim), timeout)
    else:
        raise InputError("this is not an equation", "Write a claim as `left = right`.")


def _judge_each(model: Model, reading: Reading, timeout: float) -> Iterator[Verdict]:
    """A display of several equations is proved if all are, and refuted by the first that fails."""
    equations, deadline = reading.node.args, time.monotonic() + timeout
    verdicts = []
    for k, equation in enumerate(equations):
        own = replace(reading, notes=(f"This is equation {k + 1} of the display.", *reading.notes))
        share = (deadline - time.monotonic()) / (len(equations) - k)
        for verdict in judge(model, own, equation.args, True, share):
            if not verdict:
                yield verdict
        if verdict.status is Status.REFUTED:
            return
        verdicts.append(verdict)
    whole = replace(
        verdicts[0],
        read_as=", ".join(verdict.read_as for verdict in verdicts),
        notes=reading.notes,
        scope=_scope(model, equation) if model.scope.has_arrays else None,
        conditions=tuple(dict.fromkeys(c for verdict in verdicts for c in verdict.conditions)),
    )
    yield next((verdict for verdict in verdicts if not verdict), whole)


def judge_code(handle: Handle, timeout: float, formula: Any, traced: Reading) -> Iterator[Verdict]:
    model = _model(handle)
    reading = model.read(formula)

    def unless_never(node: Node) -> Node:
        # `np.any(x < 0)` counts the samples where x < 0, and the domain may allow none.
        counts = node.op == "sum" and node.args[0].op == "where"
        never = counts and proves(model.comparable(node.args[0]), ZERO, model.domain)
        return ZERO if never else node

    code = rewrite(traced.node, unless_never)
    reading = replace(reading, notes=reading.notes + traced.notes)
    yield from judge(model, reading, (reading.node, code), _is_latex(formula), timeout)


def judge_array_code(
    handle: Handle, timeout: float, formula: Any, traced: Reading, definite: tuple[Node, ...]
) -> Iterator[Verdict]:
    """The code takes the `definite` matrices for symmetric, and fails unless they are definite."""
    model = _model(handle)
    reading, deadline = model.read(formula), time.monotonic() + timeout / 2
    conditions = []
    for matrix in map(floats.exact, definite):
        text = printed(in_own_names(model.calculus, matrix))
        if not proves(matrix, transpose(matrix), model.domain, deadline):
            yield Verdict(Status.UNDECIDED, f"It factors {text}, which may not be symmetric")
            return
        if facts_of(model.domain, deadline).definiteness(matrix) != {1}:
            conditions.append(f"{text} is positive definite")
    reading = replace(reading, notes=reading.notes + traced.notes)
    for verdict in judge(model, reading, (reading.node, traced.node), _is_latex(formula), timeout):
        yield (
            replace(verdict, conditions=(*verdict.conditions, *conditions)) if verdict else verdict
        )


def work_out(handle: Handle, timeout: float, formula: Any) -> Iterator[Verdict]:
    """Only the right formula."""
    model = _model(handle)
    subject = model.read_value(formula)
    case = _case(model, subject, subject, {}, _DIAGNOSIS_SECONDS)
    yield _corrected(Verdict(Status.REFUTED), case, None, Style(_is_latex(formula)))


def judge(
    model: Model, reading: Reading, written: tuple[Node, ...], in_latex: bool, timeout: float
) -> Iterator[Verdict]:
    """Ever fuller verdicts on a chain of sides. A refutation comes before its diagnosis."""
    equation = Node("equation", written)
    verdict = Verdict(
        Status.UNDECIDED,
        origin=reading.origin,
        read_as=printed(equation),
        reading=equation,
        notes=reading.notes,
        scope=_scope(model, equation) if model.scope.has_arrays else None,
    )
    yield verdict
    started, clock = time.process_time(), time.monotonic()
    expanded = model.expand(equation)
    if model.domain.has_arrays(expanded):
        verdict = replace(verdict, is_on_arrays=True)
    elif contains(expanded, *SUMS):
        refuse_loose_samples(expanded)
        verdict = replace(verdict, scope=_scope(model, equation))
    sides = model.comparable(expanded).args
    decisions: list[Decision] = []
    for link, (left, right) in enumerate(pairwise(sides), 1):
        # Stopping just before we would be killed keeps the evidence, and time for later links.
        share = 0.95 if link == len(sides) - 1 else 0.85
        decision = decide(left, right, model.domain, clock + share * timeout)
        if decision.status == "refuted" and model.calculus.choices:
            _require_false_otherwise(model, written[link - 1 : link + 1], clock + share * timeout)
        which = f"Link {link} of the chain" if len(sides) > 2 else ""
        if decision.status == "refuted" and not decision.counterexample:
            detail = f"{which + ': the' if which else 'The'} shapes differ: {decision.message}"
            verdict = replace(verdict, status=Status.REFUTED, detail=detail)
        elif example := decision.counterexample:
            verdict = _refuted(verdict, example, which and f"{which} fails")
        if decision.status == "refuted":
            yield verdict
            # Where the links before it hold, the first side says what the failing one should be.
            chained = all(earlier.status == "proved" for earlier in decisions)
            pair = (written[0 if chained else link - 1], written[link])
            seconds = max(_DIAGNOSIS_SECONDS, 5 * (time.process_time() - started))
            # The search, its last proof and the right formula each need a share of what is left.
            seconds = min(seconds, (clock + timeout - time.monotonic()) / 3)
            with suppress(InputError):
                yield from _explained(verdict, model, pair, in_latex, seconds)
            return
        if decision.status == "undecided" and not verdict.detail:
            detail = f"{which}: {decision.message}" if which else decision.message
            verdict = replace(verdict, detail=detail[:1].upper() + detail[1:])
        decisions.append(decision)
    if all(decision.status == "proved" for decision in decisions):
        conditions = (
            _condition_text(model, c) for decision in decisions for c in decision.conditions
        )
        verdict = replace(
            verdict,
            status=Status.PROVED,
            detail="Exact algebra shows that the sides are equal",
            conditions=tuple(dict.fromkeys(conditions)),
        )
    yield verdict


def _require_false_otherwise(model: Model, pair: tuple[Node, ...], deadline: float) -> None:
    """What gave way to `fixed` may be a constant. A claim is refuted only if it fails then too."""
    other, choices = model.calculus.read_otherwise(Node("equation", pair))
    if choices:
        left, right = model.comparable(other).args
        if decide(left, right, model.domain, deadline).status != "refuted":
            raise doubt(choices)


def _condition_text(model: Model, condition: Node) -> str:
    is_on_arrays = model.domain.has_arrays(condition)
    return printed(in_own_names(model.calculus, condition) if is_on_arrays else condition)


def _refuted(verdict: Verdict, example: Counterexample, which: str) -> Verdict:
    details = [which] * bool(which)
    if example.entry:
        details.append(f"The sides differ in the entry {example.entry}")
    if example.functions:
        chosen = ", ".join(f"{f} = {body}" for f, body in example.functions.items())
        details.append(f"The counterexample takes {chosen}")
    if example.left == example.right:
        details.append(f"The sides differ by {example.difference}")
    return replace(
        verdict,
        status=Status.REFUTED,
        detail=". ".join(details),
        counterexample=example.point,
        values=(example.left, example.right),
    )


def _explained(
    verdict: Verdict, model: Model, pair: tuple[Node, Node], in_latex: bool, seconds: float
) -> Iterator[Verdict]:
    step = 1 if _asks(model, pair[0]) >= _asks(model, pair[1]) else -1
    subject, formula = map(floats.exact, pair[::step])
    witness = {
        name.removesuffix("[1]"): read_text(text, Scope()).node
        for name, text in (verdict.counterexample or {}).items()
    }
    case = _case(model, subject, formula, witness, seconds)
    if not case.exists_throughout(subject):
        note = f"{case.brief(subject)} is undefined on a part of the domain; `assume` can narrow it"
        verdict = replace(verdict, notes=(*verdict.notes, note))
        yield verdict
    if repair := diagnose(case):
        found = Diagnosis(repair.kind, repair.message, repair.term)
        verdict = replace(
            verdict, diagnosis=found, scope=_scope(model, verdict.reading, found.term)
        )
        yield verdict
    yield _corrected(verdict, case, repair, Style(in_latex, step == 1))


def _case(
    model: Model, subject: Node, formula: Node, witness: dict[str, Node], seconds: float
) -> Case:
    kind = ArrayCase if is_on_arrays(model, subject, formula) else Case
    return kind(model, subject, formula, witness, seconds)


def _asks(model: Model, side: Node) -> int:
    """How much a side looks like the question rather than the answer."""
    defined = side.op == "symbol" and model.scope.roles[side.value] == "definition"
    return 2 if defined or side.op in _ASKING else int(contains(side, *_ASKING, "call"))


def _corrected(verdict: Verdict, case: Case, repair: Repair | None, style: Style) -> Verdict:
    if (found := right_formula(case, repair, style)) is None:
        note = f"derivs can prove no other formula for {case.brief(case.subject)}"
        return replace(verdict, notes=(*verdict.notes, note))
    equation, text = found
    scope = _scope(case.model, equation, verdict.reading, repair.term if repair else None)
    return replace(verdict, correction=text, corrected=equation, scope=scope)


def _scope(model: Model, *shown: Node | None) -> Scope | None:
    """The part of the model's scope that typesetting needs, in a form that can be pickled."""
    roots = [root for root in shown if root is not None]
    if not model.scope.has_arrays and not any(contains(root, *SUMS) for root in roots):
        return None
    shapes = {}
    for node in postorder(*roots) if model.scope.has_arrays else ():
        if node.op in NAMED:
            with suppress(InputError):
                shapes[node] = tabulated(shape(model.expand(node)), lambda *_: ZERO)
    meanings = {
        name: plain(model.scope.meaning(name))
        for name in names(*roots)
        if name in model.scope.roles
    }
    meanings |= {name: model.scope.variable(name) for name in names(*meanings.values())}
    roles = {name: model.scope.roles[name] for name in meanings}
    return Scope(roles, model.scope.functions, meanings.__getitem__, expand=shapes.__getitem__)


def _is_latex(formula: Any) -> bool:
    return isinstance(formula, str) and formula.lstrip().startswith("$")
