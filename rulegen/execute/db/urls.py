"""Database URLs, read so that the password is known and can be kept out of every message."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from rulegen.errors import RulegenError

_DIALECT_OF = {
    "sqlite": "sqlite",
    "duckdb": "duckdb",
    "postgres": "postgres",
    "postgresql": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "spark": "spark",
    "sc": "spark",
    "trino": "trino",
    "clickhouse": "clickhouse",
    "bigquery": "bigquery",
}
_SECRET_NAME = re.compile(r"passw|pwd|secret|token|(access|account|api).?key", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    """`path` is the database's name, or its file. Only `str` of an address is safe to show."""

    dialect: str
    user: str = ""
    password: str = field(default="", repr=False)
    host: str = ""
    port: int | None = None
    path: str = field(default="", repr=False)
    settings: dict[str, str] = field(default_factory=dict, repr=False)
    url: str = field(default="", repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        user, port = f"{self.user}@" if self.user else "", f":{self.port}" if self.port else ""
        path = f"/{self.path}" if self.path else ""
        return self.hide(f"{self.dialect}://{user}{self.host}{port}{path}")

    def hide(self, text: str) -> str:
        """The text without the URL's secrets."""
        spellings = {s for raw in self.secrets for s in (raw, unquote(raw), quote(raw, safe=""))}
        for secret in sorted(filter(None, spellings), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


def parse_url(url: str) -> Address:
    """Read `dialect://user:password@host:port/database?settings`."""
    try:
        return _address(url)
    except (KeyError, ValueError):
        # Neither the URL nor the parser's message is shown, since both may hold the password.
        raise RulegenError(
            "Cannot read the database URL. Write it like sqlite:///file.db, duckdb:///file.duckdb, "
            "postgres://user:password@host:5432/name, mysql://user:password@host/name, "
            "spark://host:7077 or trino://user@host:8080. In a password, write / ? # [ ] as "
            "%2F %3F %23 %5B %5D."
        ) from None


def _address(url: str) -> Address:
    parts = urlsplit(url, allow_fragments=False)
    dialect = _DIALECT_OF[parts.scheme.partition("+")[0]]  # SQLAlchemy names a driver after a +.
    path, settings = parts.path.removeprefix("/"), _settings(parts.query, "&")
    if parts.scheme == "sc":
        path, settings = "", settings | _settings(path.strip(";"), ";")
    # An @ in a server's path means that an unescaped / in the password ended the host early.
    misplaced = parts.netloc if dialect in ("sqlite", "duckdb") else "@" in path
    if misplaced or "://" not in url:
        raise ValueError
    secrets = [value for name, value in settings.items() if _SECRET_NAME.search(name)]
    return Address(
        dialect=dialect,
        user=unquote(parts.username or ""),
        password=settings.pop("password", "") or unquote(parts.password or ""),
        host=unquote(parts.hostname or ""),
        port=parts.port,
        path=unquote(path),
        settings=settings,
        url=url,
        secrets=(parts.password or "", *secrets),
    )


def _settings(text: str, separator: str) -> dict[str, str]:
    """A + stays a +, as it does in libpq."""
    return dict(parse_qsl(text.replace("+", "%2B"), strict_parsing=True, separator=separator))
