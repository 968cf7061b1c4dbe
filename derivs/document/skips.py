"""Why a statement gets no verdict, and what it takes to refute one in spite of a doubt."""

from enum import IntEnum

from derivs.errors import InputError


class Evidence(IntEnum):
    """How well a failure shows that it is the author's, and not that of our reading.

    A slip is near the truth, and a misreading seldom is.
    """

    NONE = 0
    # Some repair makes it true, or the same reading has given a proof.
    REPAIR = 1
    # One small edit makes it true.
    SLIP = 2
    # That edit is inside the formula, so no other convention of sign or scale explains it.
    INNER_SLIP = 3
    # No failure can show this much.
    CERTAINTY = 4


class Skip(InputError):
    """The class says why in the summary of a report, and the cause says it in the row."""

    reason = "not read"


class NoClaim(Skip):
    reason = "no claim"


class Missing(Skip):
    reason = "something undefined"


class Doubt(Skip):
    reason = "reading in doubt"


def reason(error: InputError) -> str:
    return getattr(error, "reason", Skip.reason)
