"""What a browser or a script sends to the screen. The app is called directly, with no socket."""

import asyncio
import base64
import functools
import hashlib
import json
import unicodedata
from unittest import mock
from urllib.parse import quote, urlencode

from sorter.cli.place import change_lot
from sorter.config.presets import locate
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError
from sorter.records import queries
from sorter.screen.access import Access
from sorter.screen.app import make_app
from sorter.screen.place import Place
from sorter.screen.users import Right, changing_users, new_user
from tests.fuzz.mutation import of_json
from tests.fuzz.target import target, texts
from tests.lines import virtual

NAME, PASSWORD = "Wü", "pass: word ²"
EDIT = [
    {"what": "min_confidence", "subject": "rock", "to": 0.5},
    {"what": "class", "subject": "rock", "part": "coal", "to": "gangue"},
    {"what": "exit", "subject": "coal", "to": "end"},
]
# Those that start a process, or that ask nothing of their caller, are left out.
REQUESTS = {
    "GET /api/alarms/history": {"before": "1.2"},
    "GET /api/changes": {"before": 9},
    "GET /api/reports/lots": {"find": "coal", "before": 9},
    "GET /api/reports/days": {"until": "today"},
    "GET /api/review/items": {"lot": 1, "exit": "end", "class": "coal", "doubtful": 1, "count": 1},
    "GET /api/review/item": {"number": 99, "shadow": "LIVE"},
    "GET /api/recipe": {"product": "LIVE"},
    "GET /api/recipe/preview": {"based_on": "LIVE", "edit": EDIT, "rule": ""},
    "GET /api/recipe/exits": {"grade": "coal", "edit": EDIT},
    "GET /api/recipes/versions": {"name": "coal-and-gangue"},
    "POST /api/session": {"name": NAME, "password": PASSWORD},
    "POST /api/alarms/acknowledge": {
        "alarms": [{"alarm": "low_air", "subject": "", "since_ns": 1}]
    },
    "POST /api/lot/start": {"name": "7", "supplier": "Li", "kind": "rerun"},
    "POST /api/review/labels": {"items": [4], "do": "label", "label": "wood"},
    "POST /api/teaching/batch/label": {"batch": 1, "label": "gangue"},
    "POST /api/recipes/forget": {"id": "LIVE"},
    "POST /api/jets/test": {"lane": 1, "exit": "end"},
}


def _cheap_hash():
    """The real one is slow by design."""
    return mock.patch("hashlib.scrypt", functools.partial(_scrypt, hashlib.scrypt))


def _scrypt(real, password, salt, **_):
    return real(password, salt=salt, n=2, r=1, p=1)


@functools.cache
def _screen(state):
    """On a journal with sorted items and a batch in it, and no daemon."""
    virtual("coal", items=3, symbolic=False, state=state).run()
    change_lot(state, "lot-start", kind="teach", label="coal")
    virtual("coal", items=3, symbolic=False, state=state).run()
    with _cheap_hash(), changing_users(state) as users:
        users[NAME] = new_user(Right.ENGINEER, PASSWORD)
    place = Place(locate("coal"), read_station(locate("coal")), state)
    with place.reading() as database:
        return place, make_app(place), queries.product_in_force(database).id


def _answer(state, route, headers, query="", body=b""):
    (place, app, _), sent = _screen(state), []
    place.access = Access(state, Right.NONE)  # which has forgotten the wrong passwords
    method, path = route.split()
    headers = {"host": "localhost", "content-type": "application/json"} | headers
    scope = {"type": "http", "scheme": "http", "method": method, "path": path}
    scope |= {"query_string": query.encode(), "client": ("127.0.0.1", 1), "server": None}
    scope["headers"] = [(key.encode(), _bytes(value)) for key, value in headers.items()]

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    with _cheap_hash():
        asyncio.run(app(scope, receive, send))
    status, answer = sent[0]["status"], json.loads(sent[1]["body"])
    if status not in (200, 503):  # with that, it got as far as asking for the daemon
        assert 400 <= status < 500, answer
        raise BadInputError(answer["error"])
    return answer


def _bytes(text):
    return text.encode(errors="surrogatepass")


def _basic(pair):
    return {"authorization": f"Basic {base64.b64encode(pair).decode()}"}


def _requests():
    return [f"{n:c}{json.dumps(each)}".encode() for n, each in enumerate(REQUESTS.values())]


@target(
    "sorter.screen.app sorter.screen.api.session",  # the rest run in threads, which are not counted
    _requests,
    lambda data, dice: data[:1] + of_json(data[1:], dice),
    prepare=_screen,
)
def api_request(data, folder):
    """The first byte chooses the route. The rest is the body, or else the query's values."""
    route = [*REQUESTS][sum(data[:1]) % len(REQUESTS)]
    body, query = data[1:].replace(b"LIVE", _screen(folder)[2].encode()), ""
    if route.startswith("GET"):
        try:
            given = json.loads(body).items()
            query = urlencode(
                {k: _bytes(v) if isinstance(v, str) else json.dumps(v) for k, v in given}
            )
        except (ValueError, AttributeError, RecursionError):
            query = quote(body, safe="=&%")
    _answer(folder, route, _basic(f"{NAME}:{PASSWORD}".encode()), query, body)


@target(
    "sorter.screen.guard sorter.screen.peers",
    texts("localhost:8080\nhttp://localhost:8080\nBearer abc", "[::1]\nhttps://[::1]\nBasic YTpi"),
    prepare=_screen,
)
def api_headers(data, folder):
    given = zip(
        ("host", "origin", "authorization"), data.decode("latin-1").split("\n"), strict=False
    )
    headers = dict(given)
    assert not _answer(folder, "GET /api/session", headers)["signed_in"]
    origin = headers.get("origin", f"://{headers['host']}")
    assert origin.lower().partition("://")[2] == headers["host"].lower()


@target(
    "sorter.screen.access sorter.screen.users",
    texts(f"{NAME}:{PASSWORD}", f" {NAME.upper()} :{PASSWORD.replace('²', '2')}"),
    prepare=_screen,
)
def password(data, folder):
    """Nothing else gets in but the user's own, in any form that Unicode counts as the same."""
    _answer(folder, "GET /api/alarms/meanings", _basic(data))
    name, _, given = unicodedata.normalize("NFKC", data.decode()).partition(":")
    assert (name.strip().lower(), given) == (NAME.lower(), unicodedata.normalize("NFKC", PASSWORD))
