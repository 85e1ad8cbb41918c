"""A real MariaDB on loopback, for the tests marked slow. It is Debian's server for MySQL's protocol and SQL."""

import getpass
import os
import shutil
import subprocess
import time
import uuid
from contextlib import closing

import pytest

from helpers.postgres import free_port


@pytest.fixture(scope="session")
def mysql(tmp_path_factory):
    """A function that connects to the server as its administrator."""
    import pymysql

    if not (program := shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("MariaDB is not installed")
    folder, port = tmp_path_factory.mktemp("mysql"), free_port()
    common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}", "--innodb-log-file-size=4M"]
    install = ["mariadb-install-db", *common, "--auth-root-authentication-method=normal", "--skip-test-db"]
    subprocess.run(install, check=True, capture_output=True)
    # A zone that is not UTC, so that a TIMESTAMP which is read without regard to the session's zone shows up.
    options = [f"--port={port}", "--bind-address=127.0.0.1", "--socket=socket", "--default-time-zone=-05:00"]
    server = subprocess.Popen([program, *common, *options], stderr=subprocess.DEVNULL)

    def connect():
        return pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True)

    try:
        for _ in range(300):
            try:
                connect().close()
                break
            except pymysql.OperationalError:
                time.sleep(0.1)
        yield connect
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def mysql_url(mysql):
    name = f"db_{uuid.uuid4().hex[:12]}"
    with closing(mysql()) as connection:
        connection.cursor().execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return f"mysql://root@127.0.0.1:{connection.port}/{name}"
