"""What an action asks before it runs, and what it reports afterwards."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from kion_kit.errors import KionError
from kion_kit.support.translation import _


@dataclass(frozen=True)
class Outcome:
    message: str = ""
    changed: bool = True

    @classmethod
    def unchanged(cls, reason: str) -> Self:
        return cls(_("%(reason)s Nothing changed.", reason=reason), changed=False)


@dataclass(frozen=True)
class Question:
    facts: str
    """What the action would do."""
    prompt: str
    risky: bool = False
    """Whether the action is refused when there is nobody to ask."""
    subject: str = ""
    """Identifies what is asked about, where two different actions could have the same facts."""


Confirm = Callable[[Question], None]
"""Returns if the action may go on, and raises a KionError if not."""


def refuse_if_risky(question: Question) -> None:
    """The answer when there is nobody to ask."""
    if question.risky:
        raise KionError(f"{question.facts}\nNothing changed, because nobody confirmed this.")
