import asyncio
import os
import time

import pytest
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from sorter.core.errors import BadInputError
from sorter.screen import access
from sorter.screen.access import IDLE_S, MAX_SESSIONS, Access
from sorter.screen.users import Right, changing_users, new_user


def call(method="GET", client="127.0.0.1"):
    headers = [(b"host", b"127.0.0.1")]
    scope = {"type": "http", "method": method, "path": "/", "headers": headers}
    return HTTPConnection(scope | {"client": (client, 1), "server": ("127.0.0.1", 2)})


def right_of(gate, proof="", **how):
    return asyncio.run(gate.visitor(call(**how), proof)).right


def with_user(state, right, password="password-1"):
    with changing_users(state) as users:
        users["user-1"] = new_user(right, password)


def signed_in(gate):
    return "Bearer " + asyncio.run(gate.sign_in(call(), "user-1", "password-1"))


def test_with_no_password_only_the_owners_account_on_this_pc_may_change_anything(
    tmp_path, monkeypatch
):
    gate = Access(tmp_path, Right.VIEW)
    for account, right in (os.getuid(), "engineer"), (os.getuid() + 1, "view"), (None, "view"):
        monkeypatch.setattr(access, "account_of", lambda _, account=account: account)
        assert right_of(gate) == right
        assert right_of(gate, client="192.0.2.7") == "none"
    monkeypatch.setattr(access, "account_of", lambda _: os.getuid())
    with_user(tmp_path, Right.VIEW)
    assert right_of(gate) == "view"


def test_engineer_who_walks_away_is_signed_out_though_the_page_goes_on_asking(
    tmp_path, monkeypatch
):
    with_user(tmp_path, Right.ENGINEER)
    gate, clock, step_s = Access(tmp_path, Right.VIEW), time.monotonic, 0.6 * IDLE_S["engineer"]
    proof = signed_in(gate)
    for steps, method in (1, "POST"), (2, "GET"):
        monkeypatch.setattr(time, "monotonic", lambda steps=steps: clock() + steps * step_s)
        assert right_of(gate, proof, method=method) == "engineer"
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 3 * step_s)
    with pytest.raises(HTTPException, match="ended"):
        right_of(gate, proof)


def test_another_account_may_not_write_users_that_the_screen_could_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(BadInputError, match="as its owner"):
        with_user(tmp_path, Right.VIEW)
    assert not [*tmp_path.iterdir()]


def test_session_ends_with_a_new_password_or_too_many_others(tmp_path):
    with_user(tmp_path, Right.OPERATE)
    gate = Access(tmp_path, Right.VIEW)
    oldest, *others = (signed_in(gate) for _ in range(MAX_SESSIONS + 1))
    assert {right_of(gate, each) for each in others} == {"operate"}
    with pytest.raises(HTTPException, match="ended"):
        right_of(gate, oldest)
    with_user(tmp_path, Right.OPERATE, "password-2")
    with pytest.raises(HTTPException, match="ended"):
        right_of(gate, others[0])
    with pytest.raises(HTTPException, match="wrong"):
        signed_in(gate)
