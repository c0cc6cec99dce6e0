"""A command's answer, for programs, terminals and notebooks."""

import html
import json
from typing import TYPE_CHECKING, Any

from seqplan._request import Request

if TYPE_CHECKING:
    import pandas

# The field that holds a table's rows. A prediction is one row itself.
_ROWS = {"plan": "plans", "sweep": "points", "compare": "options", "calibrate": "fits", "validate": "rows"}


class Fields(dict[str, Any]):
    """A JSON object, whose fields are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no field {name!r}; the fields are {', '.join(self)}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *filter(str.isidentifier, self)]


class Result(Fields):
    """The fields of `--format json`. It prints as the command's text, and shows as its page in Jupyter."""

    def __init__(self, request: Request) -> None:
        fields, self._text, self._page = request.send(with_page=True)
        self._command = request.command
        super().__init__(json.loads(fields, object_hook=Fields))

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each plan, point, option, fit or run, with the dotted columns of `--format csv`."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_dataframe() needs pandas: pip install pandas") from error
        return pandas.json_normalize(self[_ROWS[self._command]] if self._command in _ROWS else [dict(self)])

    def to_html(self) -> str:
        """The page that `--report` writes."""
        return self._page

    def __repr__(self) -> str:
        return self._text.rstrip("\n")

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts" title="seqplan {self._command}" srcdoc="{html.escape(self.to_html())}" '
            'style="width: 100%; height: 40em; border: 0; resize: vertical"></iframe>'
        )
