"""One equality in all its readings: proved if some reading holds, refuted if all of them fail."""

import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice

from derivs.document import skips
from derivs.document.infer.inference import Inferred, infer, model_of
from derivs.document.notation.choices import Choices, readings
from derivs.document.resolve.surroundings import Surroundings
from derivs.document.skips import Doubt, Evidence, Missing, NoClaim, Skip
from derivs.document.text.chains import Side
from derivs.document.text.passages import has_derivative
from derivs.document.text.statements import is_zero
from derivs.errors import InputError
from derivs.formula.graph import ZERO, Node
from derivs.model.model import Model
from derivs.prove.decision import glance, proves
from derivs.prove.jobs import judge
from derivs.prove.verdict import Diagnosis, Status, Verdict

# Of the readings that fail, so many are searched for a diagnosis.
MAX_DIAGNOSED = 3
# So many readings count as plausible, the likeliest first.
MAX_READINGS = 80
# With no hope of a refutation, so many readings are tried for a proof.
MAX_HOPEFUL = 24
# Fewer, if the answer holds a name that the document defines nowhere.
MAX_HOPELESS = 6
_SECONDS_IN_DOUBT = 1.0
_SECONDS_TO_GLANCE = 0.5
# How far a result that is printed with decimals may be from the truth.
_ROUNDING = 0.02
# A small number, or a power of one name.
_PLAIN = r"-?(\d\d?(/\d\d?)?|[^\W\d][\w\[\], ]*(\^\d)?)"
_SMALL_EDIT = re.compile(rf"wrong sign|must be ((multiplied|divided) by |(?!\w+ by)){_PLAIN}$")

Readings = tuple[Inferred, ...]


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    # The readings that it rests on, one for each link that could be read.
    models: Readings = ()


def skipped(error: InputError) -> Verdict:
    detail = error.cause[:1].upper() + error.cause[1:]
    return Verdict(Status.SKIPPED, detail, reason=skips.reason(error))


def _kind(verdict: Verdict) -> str:
    return verdict.diagnosis.kind if verdict.diagnosis else ""


def evidence_of(verdict: Verdict) -> Evidence:
    """Any two formulas differ by some factor, and by some term. Only a plain one is a slip."""
    if not (cause := verdict.diagnosis):
        return Evidence.NONE
    is_edit = bool(_SMALL_EDIT.search(cause.message))
    if cause.kind == "term" and is_edit:
        return Evidence.INNER_SLIP
    if cause.kind == "factor" and not is_edit and "/" in cause.message:
        return Evidence.NONE
    is_short = cause.kind == "term" and "(" not in cause.message and " by " not in cause.message
    is_plain = cause.kind in ("sign", "symbol") or (cause.kind == "factor" and is_edit)
    return Evidence.SLIP if is_plain or is_short else Evidence.REPAIR


class Trial:
    def __init__(
        self, around: Surroundings, sides: tuple[Side, Side], deadline: float, given: Readings
    ) -> None:
        """`given` holds the reading in which the link before this one was proved, if it was."""
        self.around, self.sides, self.deadline, self.given = around, sides, deadline, given
        self.doubts: list[str] = []
        # The readings that fail and might refute it, and the one that does so.
        self._failing: list[Inferred] = []
        self._has_failed = False
        self._obstacle: Outcome | None = None
        self._undecided: Outcome | None = None
        self._tried: set[str] = set()
        self._most = MAX_HOPEFUL
        self._has_decimals = any(x.is_number and "." in x.text for x in sides[1].tokens)

    def outcome(self) -> Outcome:
        refutation = None
        for count, choices in enumerate(islice(readings(), MAX_READINGS)):
            if count >= self._most and not (refutation := refutation or self._refutation()):
                break
            if time.monotonic() > self.deadline:
                detail = "Time ran out before every reading was tried"
                known = self._undecided or (None if self._failing else self._obstacle)
                return known or Outcome(Verdict(Status.UNDECIDED, detail))
            try:
                if settled := self._read(choices):
                    return settled
            except InputError as error:
                choices.is_dead_end = bool(self._failing)
                self._obstacle = self._obstacle or Outcome(skipped(error))
            except RecursionError:
                self._obstacle = self._obstacle or Outcome(skipped(Skip("it is nested too deeply")))
        if self._undecided and (self._failing or not self._obstacle):
            return self._undecided
        refutation = refutation or self._refutation()
        return refutation or self._obstacle or Outcome(skipped(Skip("it has no reading")))

    def _read(self, choices: Choices) -> Outcome | None:
        """The outcome of the whole trial, if this reading settles it."""
        found, used = infer(self.around, *self.sides, choices, may_stray=not self._tried)
        if (key := repr((found.keys, found.claim))) in self._tried:
            choices.is_dead_end = True
            return None
        is_first = not self._tried
        self._tried.add(key)
        if not choices.departures and {*found.strays} - self.around.text.definitions.keys():
            self._most = MAX_HOPELESS
        # Any chain rule holds of some functions, so the document's own must have their turn.
        if found.is_schematic and self._has_failed:
            return None
        # A doubt on the link itself weighs more, on top of one on its reading.
        is_shaky = found.needs >= Evidence.SLIP
        doubts = found.doubts | dict.fromkeys(self.doubts, Evidence(Evidence.SLIP + is_shaky))
        unusual = choices.departures.items() - self.around.text.conventions
        if not all(topic.startswith("definition") for topic, _ in unusual):
            unless = Evidence.SLIP if is_first else Evidence.INNER_SLIP
            doubts["that is not its likeliest reading"] = unless
        settled = self._try(replace(found, doubts=doubts), is_first)
        if settled and settled.verdict:
            # A general rule or a difference quotient holds by any definition, so speaks for none.
            if not (has_derivative(self.sides[1].tokens) or r"\lim" in self.sides[1].texts):
                self.around.confirm(used)
            self.around.text.conventions |= unusual
        return settled

    def _try(self, found: Inferred, is_first: bool) -> Outcome | None:
        model = model_of(found.keys)
        if not all(self._is_zero(model, model.comparable(zero)) for zero in found.zeros):
            raise Skip("a limit is not of the form 0/0")
        is_likely = is_first and found.needs is not Evidence.CERTAINTY
        if (
            not (is_likely or self._has_decimals)
            and self._glance(model, *model.comparable(found.claim).args) is False
        ):
            verdict = Verdict(Status.REFUTED, read_as=found.claim, assumed=(*found.assumed,))
        else:
            for verdict in self._verdicts(found, is_hurried=not is_likely):
                if verdict.status is not Status.UNDECIDED:
                    break
        if verdict.status is Status.PROVED:
            return None if self._is_vacuous(found, True) else Outcome(verdict, (found,))
        if verdict.status is Status.UNDECIDED:
            # A far-fetched reading that leaves the prover nothing to compare does not count.
            if "agree" in verdict.detail or is_first:
                self._undecided = self._undecided or Outcome(verdict, (found,))
            return self._undecided if is_first and found.needs is Evidence.NONE else None
        if self._has_decimals and self._is_rounded(verdict):
            return Outcome(skipped(NoClaim("it is rounded")))
        self._has_failed |= not (found.strays or found.is_schematic)
        if found.needs is not Evidence.CERTAINTY:
            self._failing.append(found)
        if is_first and not self._obstacle:
            self._obstacle = self._give_up(verdict, found)
        return None

    def _verdicts(self, found: Inferred, is_hurried: bool = False) -> Iterator[Verdict]:
        model = model_of(found.keys)
        reading = model.read(found.claim)
        seconds = max(self.deadline - time.monotonic(), 0) / 2
        if is_hurried:
            seconds = min(seconds, _SECONDS_IN_DOUBT)
        for verdict in judge(model, reading, reading.node.args, True, seconds):
            notes = (*found.notes, *verdict.notes)
            yield replace(verdict, assumed=tuple(found.assumed), notes=notes)

    def _refutation(self) -> Outcome | None:
        """By a reading whose doubts the evidence outweighs, and if possible names the mistake."""
        told = None
        for found in sorted(self._failing, key=lambda each: each.needs)[:MAX_DIAGNOSED]:
            try:
                *_, verdict = self._verdicts(found)
            except InputError:
                continue
            defined = found.keys["define"].items()
            is_tried = any(defined <= other.keys["define"].items() for other in self.given)
            # Any name stands where the right one belongs.
            is_name = self.around.text.head(self.sides[1]) and _kind(verdict) == "symbol"
            shown = Evidence.NONE if is_name else evidence_of(verdict)
            evidence = max(shown, Evidence.REPAIR if is_tried else Evidence.NONE)
            if verdict.status is not Status.REFUTED or evidence < found.needs:
                continue
            if why := self._excuse(verdict, found):
                self._obstacle = self._give_up(verdict, replace(found, doubts={why: evidence}))
                told = None
                break
            if verdict.diagnosis:
                return Outcome(verdict, (found,))
            told = told or Outcome(verdict, (found,))
        self._failing *= bool(told)
        return told

    def _excuse(self, verdict: Verdict, found: Inferred) -> str:
        """What the failure itself shows of a meaning that is true."""
        cause = verdict.diagnosis or Diagnosis("", "")
        if "undefined" in (verdict.values or ()):
            return "one side is undefined on a part of the domain"
        if cause.kind == "domain" and (not verdict.is_on_arrays or "symmetric" in cause.message):
            return cause.message[0].lower() + cause.message[1:]
        if (verdict.values or ("",))[0] == "0" and self._is_vacuous(found, False):
            return "the derivative vanishes"
        if any(map(is_zero, self.around.passage.chain.sides)):
            first = next((token for token in self.sides[1].tokens if token.text != "-"), None)
            has_factor = bool(first and (first.is_number or first.text == r"\frac"))
            if cause.kind in ("factor", "") and not (
                has_factor and evidence_of(verdict) >= Evidence.SLIP
            ):
                return "a factor may have been dropped to solve for zero"
        return ""

    def _give_up(self, verdict: Verdict, found: Inferred) -> Outcome:
        why = max(found.doubts, key=found.doubts.__getitem__, default="its reading is in doubt")
        is_missing = "never defined" in why and found.needs is Evidence.CERTAINTY
        error = Missing(why) if is_missing else Doubt(f"it fails as read, but {why}")
        row = replace(skipped(error), read_as=verdict.read_as, assumed=verdict.assumed)
        return Outcome(row, (found,))

    def _is_zero(self, model: Model, formula: Node) -> bool:
        deadline = min(self.deadline, time.monotonic() + _SECONDS_TO_GLANCE)
        is_possible = self._glance(model, formula, ZERO) is not False
        return is_possible and proves(formula, ZERO, model.domain, deadline)

    def _glance(self, model: Model, left: Node, right: Node) -> bool | None:
        deadline = min(self.deadline, time.monotonic() + _SECONDS_TO_GLANCE)
        return glance(left, right, model.domain, deadline)

    def _is_vacuous(self, found: Inferred, is_proved: bool) -> bool:
        """Whether a definition has made both sides 0, as `y = X b` does to a sum of squares."""
        is_number = not self.around.text.keys(self.sides[1])
        if not (found.keys["define"] or found.keys["functions"]) or (is_number and is_proved):
            return False
        model = model_of(found.keys)
        if not self._is_zero(model, model.comparable(found.claim).args[0]):
            return False
        self._obstacle = self._obstacle or Outcome(
            skipped(Doubt("both sides vanish as it is read"))
        )
        return True

    def _is_rounded(self, verdict: Verdict) -> bool:
        try:
            left, right = (float(Fraction(value)) for value in verdict.values or ())
        except ValueError:
            return False
        return math.isclose(left, right, rel_tol=_ROUNDING)
