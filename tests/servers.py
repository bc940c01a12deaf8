"""Database servers that the tests start for themselves, each in a temporary folder."""

import glob
import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from rulegen.errors import RulegenError
from rulegen.execute.db.database import Database
from rulegen.execute.db.table import ENGINES as CONNECTIONS
from rulegen.execute.db.table import connect, open_connection
from rulegen.syntax.dialects import DIALECTS

# Those that SQL is run on, and those of them whose tables rulegen can work on.
ALL_ENGINES = [dialect.name for dialect in DIALECTS.values() if dialect.runs]
ENGINES = [name for name in ALL_ENGINES if issubclass(CONNECTIONS[name], Database)]
MYSQL_SERVERS = ["mariadb", "mysqld"]
PASSWORD = "s3cret-pass"

_MYSQL_IDS = [pytest.HIDDEN_PARAM, "mysqld"]
_MYSQL_SERVER = pytest.StashKey[str]()
_AS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def examples(target, share=1):
    """A share of the profile's examples. The engines that are slow to plan a query get fewer."""
    slow = {"spark": 10, "trino": 15, "clickhouse": 6, "bigquery": 6}
    return settings(max_examples=max(2, settings().max_examples // slow.get(target, share)))


def require(found, what):
    """Skip on a laptop that lacks something, but never in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")
    return found


def _program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"))]
    return require(shutil.which(name, path=os.pathsep.join(folders)), name)


@contextmanager
def _server(account, prepare, serve, url):
    """Servers listen on a socket in their folder alone, and refuse to run as root."""
    user = account if _AS_ROOT else None
    with tempfile.TemporaryDirectory(prefix="rulegen-") as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        place = {"cwd": folder, "user": user, "stderr": subprocess.STDOUT}
        prepare, serve = ([word.format(folder) for word in words] for words in (prepare, serve))
        subprocess.run(prepare, check=True, stdout=subprocess.PIPE, **place)
        log = Path(folder, "log")
        with log.open("w") as out, subprocess.Popen(serve, stdout=out, **place) as server:
            try:
                yield _when_ready(url.format(folder), server, log)
            finally:
                server.send_signal(2 if account == "postgres" else 15)  # Each one's fast stop.


def _when_ready(url, server, log):
    for _ in range(1800):
        try:
            open_connection(url).close()
            return url
        except RulegenError:
            if server.poll() is not None:
                break
            time.sleep(0.1)
    pytest.fail(f"The server did not start:\n{log.read_text()}")


@pytest.fixture(scope="session")
def postgres_url():
    prepare = "-D {0}/data -U tester -E UTF8 --no-locale -N -A scram-sha-256 --pwfile {0}/password"
    serve = "-D {0}/data -k {0} -F -c listen_addresses= -c timezone=UTC"
    url = f"postgres://tester:{PASSWORD}@/postgres?host={{0}}"
    programs = [_program("initdb"), *prepare.split()], [_program("postgres"), *serve.split()]
    with _server("postgres", *programs, url) as url:
        yield url


@contextmanager
def _mysql_server(account, program, prepare, options):
    shared = ["--no-defaults", "--datadir={0}/data", *options]
    serve = [program, *shared, "--socket={0}/socket", "--skip-networking"]
    prepare = [prepare[0], *shared, *prepare[1:]]
    with _server(account, prepare, serve, "mysql://root@/?unix_socket={0}/socket") as url:
        with connect(url) as root:
            root.query("CREATE DATABASE IF NOT EXISTS test")
            root.query(f"CREATE USER tester@localhost IDENTIFIED BY '{PASSWORD}'")
            root.query("GRANT ALL ON *.* TO tester@localhost")
        yield url.replace("root@/", f"tester:{PASSWORD}@/test")


@pytest.fixture(scope="session")
def mariadb_url():
    prepare = [_program("mariadb-install-db"), "--auth-root-authentication-method=normal"]
    with _mysql_server(
        "mysql", _program("mariadbd"), prepare, ["--innodb-log-file-size=8M"]
    ) as url:
        yield url


@pytest.fixture(scope="session")
def mysqld_url():
    """MySQL itself, at RULEGEN_TEST_MYSQLD or on the PATH. MariaDB installs a mysqld too."""
    program = os.environ.get("RULEGEN_TEST_MYSQLD") or _program("mysqld")
    version = subprocess.check_output([program, "--version"], text=True)
    require("MariaDB" not in version, "MySQL (set RULEGEN_TEST_MYSQLD to its mysqld)")
    options = [
        "--loose-mysqlx=OFF",
        "--skip-log-bin",
        "--performance-schema=OFF",
        "--innodb-redo-log-capacity=8M",
        "--innodb-flush-log-at-trx-commit=0",
    ]
    # It may be installed inside a clone that no other account can read.
    options += ["--user=root"] * _AS_ROOT
    with _mysql_server(None, program, [program, "--initialize-insecure"], options) as url:
        yield url


@pytest.fixture(scope="session")
def trino_url(tmp_path_factory):
    """RULEGEN_TEST_TRINO is the prefix that conda-forge's trino-server is installed in."""
    require(importlib.util.find_spec("trino"), "trino")
    prefix = Path(require(os.environ.get("RULEGEN_TEST_TRINO"), "Trino (set RULEGEN_TEST_TRINO)"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder, home = tmp_path_factory.mktemp("trino"), prefix / "opt/trino-server"
    (folder / "plugin").mkdir()
    (folder / "plugin/memory").symlink_to(home / "plugin/memory")
    (folder / "etc/catalog").mkdir(parents=True)
    (folder / "etc/catalog/memory.properties").write_text("connector.name=memory")
    (folder / "config").write_text(
        "node.environment=test\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"
        f"http-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}\n"
        "http-server.log.enabled=false\nquery.max-run-time=2m\n"
    )
    java = "-Xmx2g -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -Dfile.encoding=UTF-8"
    java += " -Djdk.attach.allowAttachSelf=true -Dconfig=config -XX:+ExitOnOutOfMemoryError"
    serve = [
        prefix / "bin/java",
        *java.split(),
        "-cp",
        home / "lib/*",
        "io.trino.server.TrinoServer",
    ]
    log = folder / "log"
    with (
        log.open("w") as out,
        subprocess.Popen(serve, cwd=folder, stdout=out, stderr=out) as server,
    ):
        try:
            yield _when_ready(f"trino://tester@127.0.0.1:{port}/memory/default", server, log)
        finally:
            server.kill()


def pytest_generate_tests(metafunc):
    """One dialect has two servers, so a test of "mysql" runs on each."""
    if "url_of" in metafunc.fixturenames:
        metafunc.parametrize("mysql_server", MYSQL_SERVERS, indirect=True, ids=_MYSQL_IDS)


def pytest_collection_modifyitems(items):
    """Keep the second run only where the test names MySQL, in a parameter or in its own name."""

    def is_needed(item):
        given = dict(item.callspec.params) if hasattr(item, "callspec") else {}
        if given.pop("mysql_server", None) != "mysqld":
            return True
        words = [item.originalname, *(v for v in given.values() if isinstance(v, str))]
        return any("mysql" in word for word in words)

    items[:] = filter(is_needed, items)


@pytest.fixture(autouse=True)
def mysql_server(request):
    """The server that "mysql" means in this test: one of MYSQL_SERVERS."""
    server = request.config.stash[_MYSQL_SERVER] = getattr(request, "param", "mariadb")
    return server


@pytest.fixture
def mysql_url(url_of):
    return url_of("mysql")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    require(importlib.util.find_spec("pyspark") and shutil.which("java"), "pyspark or Java")
    from pyspark.sql import SparkSession

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def url_of(request):
    """`url_of(dialect)` starts that engine the first time that it is asked for."""

    def url(dialect):
        server = request.config.stash[_MYSQL_SERVER] if dialect == "mysql" else dialect
        if server in ("postgres", "trino", *MYSQL_SERVERS):
            return request.getfixturevalue(f"{server}_url")
        if dialect == "spark":
            request.getfixturevalue("spark")
        if module := {"clickhouse": "chdb", "bigquery": "zetasql"}.get(dialect):
            require(importlib.util.find_spec(module), module)
        return f"{dialect}://"

    return url


@pytest.fixture(scope="session")
def database(url_of):
    """`database(dialect)` is an open `Connection`, shared by all tests."""
    opened = {}

    def shared(dialect):
        if (url := url_of(dialect)) not in opened:
            opened[url] = stack.enter_context(open_connection(url))
        return opened[url]

    with ExitStack() as stack:
        yield shared


@pytest.fixture(scope="session")
def run_sql(database):
    """`run_sql(dialect, expression, features, rows)` gives the expression's value on each row."""

    def run(dialect, expression, features, rows):
        columns = {feature.name: feature.kind for feature in features}
        return [value for (value,) in database(dialect).evaluate(expression, columns, rows)]

    return run
