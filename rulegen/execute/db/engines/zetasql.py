"""ZetaSQL, Google's implementation of BigQuery's language. It is not BigQuery itself."""

from collections.abc import Mapping
from typing import Any, ClassVar
from unittest.mock import patch

from rulegen.errors import import_extra
from rulegen.execute.db.database import Record
from rulegen.execute.db.engines.inline_rows import InlineRows
from rulegen.ir.schema import Kind


class ZetaSQL(InlineRows):
    TYPES: ClassVar[Mapping[Kind, str]] = {
        "number": "FLOAT64",
        "text": "STRING",
        "boolean": "BOOL",
        "date": "DATETIME",
    }
    ROWS = "UNNEST(JSON_QUERY_ARRAY(PARSE_JSON({}))) AS rulegen_cells"
    CELL = "JSON_VALUE(rulegen_cells[{}])"

    @property
    def title(self) -> str:
        return "ZetaSQL"

    def _connect(self) -> Any:
        self._refuse_a_server()
        types = import_extra("zetasql.types", "bigquery")
        # It is WebAssembly that takes half a minute to compile, and has no option to keep that.
        config = import_extra("wasmtime", "bigquery").Config()
        config.cache, config.cranelift_opt_level = True, "none"
        with patch("zetasql.core.wasm_client.Config", lambda: config):
            service = import_extra("zetasql.core", "bigquery").ZetaSqlLocalService.get_instance()
        language = types.LanguageOptions.maximum_features()
        language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
        functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
        self._request = {
            "options": types.AnalyzerOptions(language_options=language),
            "simple_catalog": types.SimpleCatalog(builtin_function_options=functions),
        }
        return service

    def close(self) -> None:
        """All connections share one instance."""

    def _run(self, sql: str) -> list[Record]:
        found = self.connection.evaluate_query(sql=sql, **self._request)
        rows = found.content.to_proto().table_data.row
        # A NULL has no field.
        return [tuple(next((x for _, x in c.ListFields()), None) for c in row.cell) for row in rows]

    def _cancel(self) -> None:
        """It cannot be stopped."""
