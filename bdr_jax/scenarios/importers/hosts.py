"""Finds the host names in a variable's value or in a command. It looks none of them up."""

import re
from collections.abc import Iterator
from typing import NamedTuple

SERVICE_NAME_VARIABLES = ("OTEL_SERVICE_NAME", "JAEGER_SERVICE_NAME", "SPRING_APPLICATION_NAME")

_WORD = re.compile(r"""[^\s,;"'`()\[\]{}|&<>]+""")
_SETTING = re.compile(r"([\w.-]+)=(.*)")
_ADDRESS = re.compile(r"([\w.-]+)(?::(\d*))?([/?#].*)?")
_LOCAL = re.compile(r"localhost|[\d.]+")
# These name the callers, or something that only looks like an address.
_NO_ADDRESS = re.compile(r"no_?proxy|allowed|cors|origins?$|image$", re.I)
# Users, databases, topics and toy passwords are often named after a service.
_NO_BARE_HOST = re.compile(
    r"(user|(?<!host)(?<!host_)name|database|[_.-]db|schema|namespace|[_.-]id|topic|queue|group"
    r"|bucket|prefix|role|profiles?|mode|env|app|component|labels?|tags?"
    r"|password|passwd|pwd|secret|token|[_.-]key|(?<!proxy)_pass)$",
    re.I,
)
_BEFORE_A_HOST = re.compile(
    r"(hosts?|hostname|addr|address|servers?|url|uri|endpoint)$|^(-h|-zv?|-vz|nslookup)$", re.I
)


class Host(NamedTuple):
    name: str  # In lower case.
    is_remote_address: (
        bool  # Whether it is surely another machine, even if no service has the name.
    )


def hosts_in_variable(variable: str, value: str) -> Iterator[Host]:
    if _NO_ADDRESS.search(variable):
        return iter(())
    is_prose = re.search(r"[^\s,;]\s+[^\s,;]", value) and not _BEFORE_A_HOST.search(variable)
    return _hosts(value, takes_bare_names=not is_prose and not _NO_BARE_HOST.search(variable))


def hosts_in_command(command: str) -> Iterator[Host]:
    return _hosts(command, takes_bare_names=False)


def _hosts(text: str, takes_bare_names: bool) -> Iterator[Host]:
    previous = ""
    for word in _WORD.findall(text.replace("@tcp(", "@")):  # As Go's MySQL driver has it.
        may_be_bare = takes_bare_names or (
            previous.startswith(("-", "nslookup")) and _BEFORE_A_HOST.search(previous)
        )
        previous = word
        if setting := _SETTING.fullmatch(word):  # As in `--db-host=db` and `Server=db;User=web`.
            key, word = setting.groups()
            if _NO_ADDRESS.search(key):
                continue
            may_be_bare = _BEFORE_A_HOST.search(key)
        if host := _host(word, bool(may_be_bare)):
            yield host


def _host(word: str, may_be_bare: bool) -> Host | None:
    _, scheme, rest = word.partition("://")
    rest = rest.lstrip("/") if scheme else word
    address = _ADDRESS.fullmatch(rest) or _ADDRESS.fullmatch(rest.rpartition("@")[2])
    if not address:
        return None
    name, port, path = address.groups()
    is_address = bool(scheme or port)
    if not is_address and (path or not may_be_bare):
        return None
    name = name.lower().rstrip(".")
    return Host(name, is_address and not _LOCAL.fullmatch(name))
