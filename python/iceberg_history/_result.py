"""A query's result, and the forms that it can take."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _display, _native

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Result:
    """A planned query. Each method runs it again, and so sees the tables as they are then."""

    __module__ = "iceberg_history"

    def __init__(self, query: _native.Query) -> None:
        self._query = query

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._query.columns()

    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows, as tuples of Python's own types. A map or a struct is a dict."""
        return self._query.collect(None).tuples()

    def to_arrow(self) -> "pyarrow.Table":
        return _package("pyarrow", "to_arrow").table(self._query.collect(None))

    def to_polars(self) -> "polars.DataFrame":
        frame: polars.DataFrame = _package("polars", "to_polars").DataFrame(
            self._query.collect(None)
        )
        return frame

    def to_pandas(self) -> "pandas.DataFrame":
        """Integers get nullable types. As floats, snapshot ids would be rounded."""
        pd, pa = _package("pandas", "to_pandas"), _package("pyarrow", "to_pandas")

        def exact_type(arrow_type: Any) -> Any:
            if pa.types.is_integer(arrow_type):
                sign = "" if pa.types.is_signed_integer(arrow_type) else "U"
                return pd.api.types.pandas_dtype(f"{sign}Int{arrow_type.bit_width}")
            if pa.types.is_boolean(arrow_type):
                return pd.BooleanDtype()
            return pd.ArrowDtype(arrow_type) if pa.types.is_nested(arrow_type) else None

        return self.to_arrow().to_pandas(types_mapper=exact_type)

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        """Streams the rows to PyArrow, Polars, DuckDB or any other reader of Arrow's C stream."""
        return self._query.stream()

    def __repr__(self) -> str:
        return _display.Preview(self._query).text()

    def _repr_html_(self) -> str:
        return _display.Preview(self._query).html()

    def _ipython_display_(self) -> None:
        """Without this, a notebook would run the query once for each of the two forms."""
        preview = _display.Preview(self._query)
        forms = {"text/plain": preview.text(), "text/html": preview.html()}
        import_module("IPython.display").display(forms, raw=True)


def _package(name: str, method: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{method} needs {name}: pip install {name}") from error
