"""Names of scalars, and finding one that a user typed."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, Self

# More names than this in a message hide the rest of it.
MOST_NAMES_LISTED = 12


class Names(tuple[str, ...]):
    """A tuple of names that also knows other spellings, such as `beta[1]` for `beta[age]`."""

    aliases: Mapping[str, int]

    def __new__(cls, names: Iterable[str] = (), aliases: Mapping[str, int] | None = None) -> Self:
        """Wrap `names`; `aliases` maps each other spelling to a position."""
        self = super().__new__(cls, names)
        self.aliases = getattr(names, "aliases", {}) if aliases is None else aliases
        return self

    def find(self, name: str) -> int | None:
        """The position of a name in any of its spellings, or None."""
        for spelling in (name, name.replace(", ", ",")):
            if spelling in self:
                return self.index(spelling)
            if spelling in self.aliases:
                return self.aliases[spelling]
        return None

    def take(self, positions: Iterable[int]) -> Names:
        """The names at these positions, with their other spellings."""
        moved = {int(old): new for new, old in enumerate(positions)}
        aliases = {alias: moved[old] for alias, old in self.aliases.items() if old in moved}
        return Names((self[old] for old in moved), aliases)


def list_names(names: Iterable[Any]) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(name) for name in names]
    rest = len(quoted) - MOST_NAMES_LISTED
    return ", ".join(quoted[:MOST_NAMES_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def suggest(name: Any, known: Iterable[Any]) -> str:
    """A sentence that helps with a name that is not among the `known` ones."""
    known = list(known)
    folded = {str(option).casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=3)
    if close:
        return f"Did you mean {' or '.join(repr(folded[match]) for match in close)}?"
    return f"Choose from {list_names(known)}." if known else "There are none."
