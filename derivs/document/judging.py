"""The verdict on a statement, link by link."""

import time
from collections.abc import Iterable
from dataclasses import replace

from derivs.document.resolve.surroundings import Surroundings
from derivs.document.skips import NoClaim, Skip
from derivs.document.text.facts import Text
from derivs.document.text.passages import Passage
from derivs.document.text.statements import Link, is_schematic, links
from derivs.document.trial import Outcome, Readings, Trial, skipped
from derivs.prove.verdict import Status

_GRAVEST_FIRST = (Status.REFUTED, Status.UNDECIDED, Status.SKIPPED, Status.PROVED)


def judge_statement(text: Text, passage: Passage, seconds: float) -> Outcome:
    """The links are judged in order, up to the first that fails."""
    around, deadline = Surroundings(text, passage), time.monotonic() + seconds
    try:
        found = links(text, passage)
    except Skip as error:
        return Outcome(skipped(error))
    is_chain = len(passage.chain.sides) > 2
    done: list[tuple[Link, Outcome]] = []
    notes: list[str] = []
    is_renamed = False
    for link in found:
        link = replace(link, subjects=link.subjects[is_renamed:])
        given = done[-1][1].models if done and done[-1][1].verdict else ()
        outcome = _judge_link(around, link, deadline, given)
        verdict, is_last = outcome.verdict, link.answer is found[-1].answer
        if verdict.status is Status.SKIPPED and link.spells_out:
            # What is written out may be a new function.
            is_renamed = True
            outcome = Outcome(skipped(NoClaim("it only says what is differentiated")))
        elif verdict.status is Status.SKIPPED and not is_last and is_schematic(link.answer):
            outcome = Outcome(skipped(NoClaim("it only lays out the chain rule")))
        elif not verdict and found[1:] and _is_new_name(around, link, outcome, bool(done)):
            outcome = Outcome(skipped(NoClaim("it may only give the result a name")))
        if outcome.verdict.reason == NoClaim.reason and (done or not is_last):
            notes.append(f"Link {link.number} is not checked: {outcome.verdict.detail.lower()}")
            continue
        done.append((link, outcome))
        if outcome.verdict.status is Status.REFUTED:
            break
    return _combined(done, is_chain, (*notes,))


def _is_new_name(around: Surroundings, link: Link, outcome: Outcome, is_late: bool) -> bool:
    """Whether the answer is one name, and none of the variables that the link was read in."""
    head = around.text.head(link.answer)
    if not head or head[2]:
        return False
    others = [d for d in around.definitions(head[0].text) if d.passage is not around.passage]
    if others and (head[1] or not is_late):
        return False
    variables = (
        x for found in outcome.models for x in found.keys["parameters"].keys() - {*found.strays}
    )
    return head[0].text not in variables


def _judge_link(around: Surroundings, link: Link, deadline: float, given: Readings) -> Outcome:
    """Against the first derivative in the chain; if that cannot be read, against a later side."""
    outcomes = []
    for subject in (*link.subjects, *filter(None, [link.step])):
        trial = Trial(around, (subject, link.answer), deadline, given)
        if link.spells_out:
            trial.doubts.append("it may only say what is differentiated")
        elif subject is link.step or is_schematic(link.answer):
            trial.doubts.append("it may rely on something else")
        outcomes.append(outcome := trial.outcome())
        if outcome.verdict.status is not Status.SKIPPED or outcome.verdict.reason == NoClaim.reason:
            return outcome
    return outcomes[0]


def _combined(done: list[tuple[Link, Outcome]], is_chain: bool, notes: tuple[str, ...]) -> Outcome:
    """That of the first of the gravest links. A proof shows its last, and all that it assumed."""
    verdicts = [outcome.verdict for _, outcome in done]
    models = tuple(model for _, outcome in done for model in outcome.models)
    if all(verdicts):
        assumed = _joined(v.assumed or () for v in verdicts)
        narrowed = {x.partition(": ")[0] for x in assumed if ": " in x and ": real" not in x}
        proof = replace(
            verdicts[-1],
            assumed=tuple(x for x in assumed if x.partition(": real")[0] not in narrowed),
            conditions=_joined(v.conditions for v in verdicts),
            notes=_joined([notes, *(v.notes for v in verdicts)]),
        )
        return Outcome(proof, models)
    at = min(range(len(done)), key=lambda k: _GRAVEST_FIRST.index(verdicts[k].status))
    verdict = replace(verdicts[at], notes=(*notes, *verdicts[at].notes))
    if is_chain:
        which = f"Link {done[at][0].number} of the chain"
        is_refuted = verdict.status is Status.REFUTED
        parts = (f"{which} fails", verdict.detail) if is_refuted else (which, verdict.detail)
        verdict = replace(verdict, detail=(". " if is_refuted else ": ").join(filter(None, parts)))
    if held := [str(link.number) for link, outcome in done if outcome.verdict]:
        note = f"Proved: link{'s' * (len(held) > 1)} {', '.join(held)}"
        verdict = replace(verdict, notes=(*verdict.notes, note))
    return Outcome(verdict, models)


def _joined(parts: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for part in parts for item in part))
