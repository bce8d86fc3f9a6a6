"""Comparing an uploaded roster with the stored one: who is added, who changed and who is gone."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kion_kit.errors import KionError
from kion_server.messages.text import name_key

Fields = Mapping[str, str]
"""A person's filled cells, by column name."""

_EMAIL = re.compile(r"[^@\s]+@[^@\s]+")
_NUMBER_HEADER = re.compile(
    r"(student|participant|matriculation|sis|user)? ?(id|number|id number|login|username)"
    r"|(student|participant) ?no|логин|.*(зач[её]т|студенческ|студ\w* ?билет).*"
)
_NAME_HEADER = re.compile(r"name|имя|фамилия|отчество|фио|^(student|participant|студент)$")
_OTHER_NAME_HEADER = re.compile(r"team|group|course|user|команд|групп")
_SHOWN_LINES = 200


def _cells_under(person: Fields, is_wanted: Callable[[str], object]) -> list[str]:
    return [text for header, text in person.items() if is_wanted(re.sub(r"[\W_]+", " ", header))]


def email_of(person: Fields) -> str:
    return next((text for text in person.values() if _EMAIL.fullmatch(text)), "")


def number_of(person: Fields) -> str:
    """A dash or a question mark stands for a number that is not known."""
    cells = _cells_under(person, lambda header: _NUMBER_HEADER.fullmatch(header.strip()))
    return next((text for text in cells if any(map(str.isalnum, text))), "")


def name_of(person: Fields) -> str:
    parts = _cells_under(
        person, lambda h: _NAME_HEADER.search(h) and not _OTHER_NAME_HEADER.search(h)
    )
    return " ".join(parts)


def label(person: Fields) -> str:
    """How messages name a person."""
    name, key = name_of(person), email_of(person) or number_of(person)
    return f"{name} ({key})" if name and key else name or key or ", ".join(person.values())


def _email_key(person: Fields) -> str:
    return name_key(email_of(person))


def _number_key(person: Fields) -> str:
    # A spreadsheet drops the leading zeros of a number.
    return name_key(number_of(person)).lstrip("0")


def _name_key(person: Fields) -> str:
    return " ".join(sorted(name_key(name_of(person)).replace("ё", "е").split()))


def _row_key(person: Fields) -> str:
    return repr(sorted(person.items()))


def is_known_as(person: Fields, typed: str) -> bool:
    """Whether this is the person's email, student number or name."""
    wanted = name_key(typed)
    known = email_of(person), number_of(person), name_of(person)
    return bool(wanted) and wanted in map(name_key, known)


@dataclass(frozen=True)
class StoredPerson:
    id: int
    fields: Fields
    has_account: bool
    gone: bool


@dataclass(frozen=True)
class RosterChanges:
    added: list[Fields]
    changed: list[tuple[StoredPerson, Fields]]
    """With their new cells. A person who was gone and is listed again is here too."""
    gone: list[StoredPerson]

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.gone)

    @property
    def is_risky(self) -> bool:
        """Whether someone would lose their row, or an account might pass to another person."""
        return bool(self.gone) or any(
            old.has_account and any(key(old.fields) not in ("", key(new)) for key in _KEYS)
            for old, new in self.changed
        )

    @property
    def counts(self) -> str:
        return f"{len(self.added)} added, {len(self.changed)} changed, {len(self.gone)} gone"

    def __str__(self) -> str:
        lines = [
            *(f"Gone: {label(person.fields)}" for person in self.gone),
            *(_describe_change(old, new) for old, new in self.changed),
            *(f"Added: {label(person)}" for person in self.added),
        ]
        if (more := len(lines) - _SHOWN_LINES) > 0:
            lines[_SHOWN_LINES:] = [f"And {more:,} more."]
        return "\n".join([f"People: {self.counts}.", *lines])


_KEYS = (_email_key, _number_key)


def _describe_change(old: StoredPerson, new: Fields) -> str:
    cells = [
        f"{column} from {old.fields.get(column, 'empty')} to {new.get(column, 'empty')}"
        for column in {**old.fields, **new}
        if old.fields.get(column) != new.get(column)
    ]
    return f"{'Back' if old.gone else 'Changed'}: {'; '.join([label(old.fields), *cells])}"


def _refuse_shared_keys(listed: Sequence[Fields]) -> None:
    for key, shown in ((_email_key, email_of), (_number_key, number_of)):
        counts = Counter(map(key, listed))
        if twice := next((p for p in listed if key(p) and counts[key(p)] > 1), None):
            raise KionError(
                f"Two rows of the roster have {shown(twice)}. An email or a student number "
                "must belong to one person. Correct or remove one of the rows."
            )


def _numbers_only_count_rows(listed: Sequence[Fields]) -> bool:
    return all(number_of(person) == str(row) for row, person in enumerate(listed, start=1))


def compare(
    stored: Sequence[StoredPerson], listed: Sequence[Fields], keep_unlisted: bool = False
) -> RosterChanges:
    """Match people by email, then by student number, then by a name that nobody shares."""
    _refuse_shared_keys(listed)
    keys = [_email_key] if _numbers_only_count_rows(listed) else list(_KEYS)
    # Format 1 could list a person twice. The row with their account is the one that is matched.
    old = {p.id: p for p in sorted(stored, key=lambda p: (not p.has_account, p.gone, -p.id))}
    new, matched = dict(enumerate(listed)), []
    # A second group's list may hold a namesake, so there a name alone matches nobody.
    for key in (*keys, _row_key, *(() if keep_unlisted else (_name_key,))):
        candidates: dict[str, list[StoredPerson]] = {}
        for person in old.values():
            candidates.setdefault(key(person.fields), []).append(person)
        counts = Counter(map(key, new.values()))
        for row, fields in list(new.items()):
            found = candidates.get(value := key(fields), [])
            if not (value and found and counts[value] == 1):
                continue
            if key is not _name_key or (len(found) == 1 and not _are_namesakes(found[0], fields)):
                matched.append((old.pop(found[0].id), new.pop(row)))
    return RosterChanges(
        added=list(new.values()),
        changed=[(p, fields) for p, fields in matched if p.gone or p.fields != fields],
        gone=[] if keep_unlisted else [p for p in stored if p.id in old and not p.gone],
    )


def _are_namesakes(old: StoredPerson, new: Fields) -> bool:
    """One differing key may be a corrected typing mistake, but two mean another person."""
    return all(key(old.fields) and key(new) and key(old.fields) != key(new) for key in _KEYS)
