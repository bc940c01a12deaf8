"""Which database each SQL file runs on."""

from collections.abc import Sequence

from rulegen.backends.dialects import find_dialect
from rulegen.engines.urls import parse_url
from rulegen.errors import RulegenError
from rulegen.verification.deployed import Deployed

_EMBEDDED = ("sqlite", "duckdb", "spark")


def by_dialect(urls: Sequence[str]) -> dict[str, str]:
    servers = {parse_url(url).dialect: url for url in urls}
    if len(servers) < len(urls):
        raise RulegenError("Give one --database for each dialect, and run again for the others.")
    return servers


def urls_for(files: Sequence[Deployed], servers: dict[str, str]) -> list[str]:
    """Empty for a file that is not SQL. A server that would go unused is refused."""
    urls = [_url_for(file, servers) if file.language == "sql" else "" for file in files]
    if unused := [url for url in servers.values() if url not in urls]:
        address = parse_url(unused[0])
        raise RulegenError(
            f"No file here is {address.dialect} SQL, so none would run on {address}. Emit one "
            f"with --dialect {address.dialect}, or leave out --database."
        )
    return urls


def _url_for(file: Deployed, servers: dict[str, str]) -> str:
    if file.options.dialect is None:
        raise RulegenError(f"{file.path} has no rulegen header to name its engine. Add --dialect.")
    dialect = find_dialect(file.options.dialect)
    if not dialect.runs:
        raise RulegenError(
            f"Cannot verify {file.path}: rulegen cannot connect to {dialect.title}. Compare its "
            "results there with those of: rulegen predict"
        )
    if dialect.name not in (*servers, *_EMBEDDED):
        raise RulegenError(
            f"{file.path} is SQL for {dialect.title}, which needs a server. Add --database "
            f"{dialect.name}://user:password@host/name"
        )
    return servers.get(dialect.name, f"{dialect.name}://")
