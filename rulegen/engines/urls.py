"""Database URLs, read so that the password is known and can be kept out of every message."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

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
}
# The password runs to the last @, so that one with / ? # or @ in it is never taken for a host.
_URL = re.compile(
    r"(?P<scheme>[a-z]+)(?:\+\w+)?://(?:(?P<user>[^:/?]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>\[[^\]]*\]|[^:/?]*)(?::(?P<port>\d+))?(?:/(?P<path>[^?]*))?(?:\?(?P<query>.*))?"
)
_SECRET_SETTING = re.compile(r"(?<=[?&;])(\w*password|token)=([^&;]*)")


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

    def __str__(self) -> str:
        user, port = f"{self.user}@" if self.user else "", f":{self.port}" if self.port else ""
        path = f"/{self.path}" if self.path else ""
        return self.hide(f"{self.dialect}://{user}{self.host}{port}{path}")

    def hide(self, text: str) -> str:
        """The text without the URL's secrets."""
        secrets = [self.password, *(value for _, value in _SECRET_SETTING.findall(self.url))]
        for secret in filter(None, [*secrets, *map(unquote, secrets)]):
            text = text.replace(secret, "***")
        return text


def parse_url(url: str) -> Address:
    """Read `dialect://user:password@host:port/database?settings`."""
    masked = _SECRET_SETTING.sub(lambda setting: setting[0].replace("@", "%40"), url)
    found = _URL.fullmatch(masked)
    if not found or found["scheme"] not in _DIALECT_OF:
        raise RulegenError(
            "Cannot read the database URL. Write it like sqlite:///file.db, duckdb:///file.duckdb, "
            "postgres://user:password@host:5432/name, mysql://user:password@host/name or "
            "spark://host:7077."
        )
    settings = dict(parse_qsl((found["query"] or "").replace("+", "%2B")))
    return Address(
        dialect=_DIALECT_OF[found["scheme"]],
        user=unquote(found["user"] or ""),
        password=settings.pop("password", "") or unquote(found["password"] or ""),
        host=unquote(found["host"]).strip("[]"),
        port=int(found["port"]) if found["port"] else None,
        path=unquote(found["path"] or ""),
        settings=settings,
        url=url,
    )
