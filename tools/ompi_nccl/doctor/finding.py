"""One line of the doctor's verdict."""

from __future__ import annotations

import textwrap
from typing import NamedTuple

from ..text import printable

OK, NOTE, PROBLEM = "ok", "note", "PROBLEM"


class Finding(NamedTuple):
    level: str
    subject: str
    text: str
    remedy: str = ""

    def lines(self) -> list[str]:
        label = f"{self.level:<8} {self.subject:<12} "
        indent = " " * len(label)
        remedy = textwrap.wrap(
            self.remedy,
            100,
            initial_indent=indent,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return [label + printable(self.text), *remedy]
