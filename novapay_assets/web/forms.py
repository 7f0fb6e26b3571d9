"""The fields and validators that several forms share."""

import json
import unicodedata
from typing import Any

from wtforms import Field, Form, IntegerField, SelectChoice, StringField
from wtforms.csrf.session import SessionCSRF
from wtforms.validators import DataRequired, Length
from wtforms.widgets import HiddenInput

_LONGEST_TEXT = 500
NOT_TOO_LONG = Length(max=_LONGEST_TEXT, message=f"Use at most {_LONGEST_TEXT} characters.")


class Token(Form):
    """The token that every form sends, which only a page of the same session can know."""

    class Meta:
        csrf = True
        csrf_class = SessionCSRF
        # The token is valid for as long as its session.
        csrf_time_limit = None


def tidy(text: str | None) -> str:
    """Strips the spaces around a text, and normalizes its Unicode in the same way as stored ids."""
    return unicodedata.normalize("NFC", text or "").strip()


def text_field(label: str, required: str | None = None, **more: Any) -> StringField:
    """Returns a field for one line of text. `required` is the message for leaving it empty."""
    return StringField(label, [*[DataRequired(required)] * bool(required), NOT_TOO_LONG], [tidy], **more)


def choices(labels: dict[str, str]) -> list[SelectChoice]:
    return [SelectChoice(value, label) for value, label in labels.items()]


class ActionForm(Form):
    # The batch that the person was looking at when they chose to act.
    seen = IntegerField(widget=HiddenInput(), default=0)

    @property
    def seen_batch(self) -> int:
        return self.seen.data or 0


class Chosen(Field):
    """The rows that were chosen on a page.

    Each value that is sent is a JSON list of rows of `width` texts.
    """

    widget = HiddenInput()

    def __init__(self, width: int = 1, **more: Any) -> None:
        super().__init__(default=list, **more)
        self._width = width

    def process_formdata(self, valuelist: list[str]) -> None:
        try:
            rows = [tuple(row) for value in valuelist for row in json.loads(value)]
        except (ValueError, TypeError, RecursionError):
            rows = [()]
        if any(len(row) != self._width or not all(isinstance(each, str) for each in row) for row in rows):
            raise ValueError("The selection cannot be read. Go back, and choose again.")
        self.data = list(dict.fromkeys(rows))

    def _value(self) -> str:
        return json.dumps(self.data)

    @property
    def ids(self) -> list[str]:
        """The last text of each row."""
        return [row[-1] for row in self.data]
