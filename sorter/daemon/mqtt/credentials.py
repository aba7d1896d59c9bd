"""Reads the password and the certificates. No message from here quotes a secret."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from sorter.core.errors import BadInputError
from sorter.daemon.mqtt.orders import Broker

MAX_PASSWORD_BYTES = 8192  # some brokers take a signed token


def password_of(broker: Broker) -> str | None:
    if broker.password_file:
        with _reading("password_file", broker.password_file) as path, path.open("rb") as file:
            return _one_line(f"mqtt.password_file: {path}", file.read(MAX_PASSWORD_BYTES + 1))
    if broker.password_env:
        where = f"mqtt.password_env: {broker.password_env}"
        if broker.password_env not in os.environ:
            raise BadInputError(f"{where}: that variable is not set")
        return _one_line(where, os.fsencode(os.environ[broker.password_env]))
    return None


def tls_of(broker: Broker) -> ssl.SSLContext | None:
    """It checks the broker's certificate and name, by `ca_file` or else by the system's."""
    if not broker.tls:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if broker.ca_file:
        with _reading("ca_file", broker.ca_file, "it holds no certificate in PEM form") as path:
            context.load_verify_locations(path)
    else:
        context.load_default_certs()
    if broker.key:
        with _reading("key", broker.key) as path:
            path.open("rb").close()  # OpenSSL does not say which of two files it lacks
    if broker.certificate:
        needs = "it must be in PEM form, with its own private key in it or in `key`"
        with _reading("certificate", broker.certificate, needs) as path:
            context.load_cert_chain(path, broker.key, _no_passphrase)
    return context


def open_to_all(broker: Broker) -> Iterator[str]:
    for name in broker.password_file, broker.key or broker.certificate:
        if name and Path(name).stat().st_mode & 0o004:
            yield f"{name} holds a secret, and every user of this PC may read it; chmod o-r it"


@contextmanager
def _reading(key: str, name: str, malformed: str = "") -> Iterator[Path]:
    path = Path(name)
    try:
        path.stat()
        if not path.is_file():  # a pipe would be waited on for ever
            raise BadInputError(f"mqtt.{key}: {path}: it is not a file")
        yield path
    except ssl.SSLError:
        raise BadInputError(f"mqtt.{key}: {path}: {malformed}") from None
    except OSError as error:
        raise BadInputError(f"mqtt.{key}: {path}: cannot read it: {error.strerror}") from None


def _one_line(where: str, content: bytes) -> str:
    """Spaces are part of a password; line ends and empty lines are not."""
    if len(content) > MAX_PASSWORD_BYTES:
        raise BadInputError(f"{where}: it is longer than the limit of {MAX_PASSWORD_BYTES} bytes")
    try:
        lines = [line for line in content.decode("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        lines = ["\0"]
    if any("\0" in line for line in lines):
        raise BadInputError(f"{where}: it is not UTF-8; save it as UTF-8")
    if len(lines) != 1:
        raise BadInputError(f"{where}: it has {len(lines)} lines, and must hold the password alone")
    return lines[0]


def _no_passphrase() -> NoReturn:
    """Or OpenSSL would ask for one at the terminal."""
    raise BadInputError("mqtt.key: it has a passphrase; remove that with `openssl pkey`")
