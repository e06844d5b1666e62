"""Named tokens: every route against every role, and what a token can learn of others' models."""

import json

import pytest

from stream_nb import Classifier
from stream_nb.web import access
from stream_nb.web.routes import ROUTES
from tests.services import wait_until

ROLES = "tag", "review", "admin"
# The least role for each route. "owner" is an admin of all models.
RULES = {
    "GET /healthz": None,
    "GET /readyz": None,
    "GET /metrics": None,
    "GET /v1/me": "tag",
    "POST /v1/tag": "tag",
    "POST /v1/learn": "review",
    "GET /v1/models": "review",
    "GET /v1/attention": "review",
    "GET /v1/tokens": "owner",
    "POST /v1/tokens": "owner",
    "POST /v1/tokens/revoke": "owner",
    "POST M/tag": "tag",
    "POST M/learn": "review",
    "GET M": "review",
    "GET M/drift": "review",
    "GET M/records": "review",
    "POST M/revert": "review",
    "POST M/suggest": "review",
    "GET M/audit": "review",
    "GET M/sample": "review",
    "POST M/reset-baseline": "admin",
    "POST M/erase": "admin",
    "POST M/rebuild": "admin",
    "POST M/compare": "admin",
    "POST M/promote": "admin",
    "POST M/rollback": "admin",
    "POST M/configure": "admin",
    "GET M/people": "admin",
    "GET M/log": "admin",
    "DELETE M": "admin",
}
DECLARED = {f"{one.method} {one.path}".replace("/v1/models/{model}", "M"): one for one in ROUTES}


class Team:
    """A store with the models `own` and `foreign`, and tokens that cover only the first."""

    def __init__(self, serve, url, mail, **options):
        self.url, self.api = url, serve(url, **options)
        for model in ("own", "foreign"):
            records = [one | {"id": f"{model}{at}"} for at, one in enumerate(mail)]
            self.api.post(f"/v1/models/{model}/learn", json=records).raise_for_status()
        with Classifier(url) as nb:
            self.tokens = {role: nb.token.create(role, role, ["own", "own-*"])["token"] for role in ROLES}
            self.tokens |= {"owner": nb.token.create("owner", "admin")["token"], None: ""}
        assert self("owner", "GET", "/v1/me").json()["name"] == "owner"

    def __call__(self, who, method, path, body=None):
        headers = {"X-Reviewer": "someone else"} | (
            {"Authorization": f"Bearer {self.tokens[who]}"} if who else {}
        )
        return self.api.request(method, path.replace("M/", "/v1/models/own/"), json=body, headers=headers)


@pytest.fixture
def team(serve, tmp_path, mail):
    return Team(serve, f"sqlite:///{tmp_path}/team.db", mail, model="own")


def test_every_route_has_a_rule():
    assert DECLARED.keys() == RULES.keys()


@pytest.mark.parametrize("role", [None, *ROLES, "owner"])
def test_each_route_against_each_role(team, role):
    ranks = [None, *ROLES, "owner"]
    for name, least in RULES.items():
        route = DECLARED[name]
        for model in ("foreign", "foreign@candidate", "own") if "M" in name else ("own",):
            status = team(role, route.method, route.path.format(model=model), route.example).status_code
            may = ranks.index(role) >= ranks.index(least) and (model == "own" or role == "owner")
            if may:
                assert status < 500 and status not in (401, 403), (name, model)
            else:
                assert status == (403 if role else 401), (name, model)


def test_a_token_sees_no_other_model(team):
    for path in ("/v1/models", "/v1/attention", "/metrics", "/openapi.json"):
        assert "foreign" not in team("admin", "GET", path).text, path
    assert 'model="own"' in team("admin", "GET", "/metrics").text
    assert 'model="' not in team(None, "GET", "/metrics").text
    assert 'model="foreign"' in team("owner", "GET", "/metrics").text
    replies = [team("admin", "POST", "M/compare", {"with": other}) for other in ("foreign", "missing")]
    assert [(one.status_code, one.text) for one in replies] == [(403, replies[0].text)] * 2


def test_a_token_reaches_no_other_tenant(serve, tmp_path, mail):
    team = Team(serve, f"sqlite:///{tmp_path}/team.db", mail, model="{workspace}")
    both = [{"id": "x", "workspace": one, "text": "优惠", "label": "垃圾"} for one in ("own", "foreign")]
    learned = team("review", "POST", "/v1/learn", both).json()
    assert (learned["learned"], [one["reason"] for one in learned["errors"]]) == (1, ["not_allowed"])
    assert team("review", "GET", "M/records?id=x").json()["records"][0]["by"] == "review"
    assert [one["label"] for one in team("tag", "POST", "/v1/tag", both).json()] == ["垃圾", None]
    assert team("tag", "POST", "/v1/tag", both[1]).status_code == 403


def test_revoking_reaches_every_server_and_the_last_token_leaves_them_locked(team, serve, tmp_path):
    servers, headers = [team.api, serve(team.url)], {"Authorization": f"Bearer {team.tokens['review']}"}
    assert [one.get("/v1/me", headers=headers).status_code for one in servers] == [200, 200]
    assert not any(team.tokens["review"].encode() in file.read_bytes() for file in tmp_path.glob("team.db*"))
    with Classifier(team.url) as nb:
        for one in nb.token.list():
            nb.token.revoke(one["name"])
    for one in servers:
        wait_until(lambda one=one: one.get("/v1/me", headers=headers).status_code == 401)
    assert access._TRUSTED_SECONDS < 5
    assert serve(team.url).get("/v1/models").status_code == 401


def test_a_reviewer_undoes_exactly_their_own_labels(team):
    for who in ("review", "admin"):
        team(who, "POST", "M/learn", {"id": "own0", "label": "正常"}).raise_for_status()
    team("admin", "POST", "M/learn", {"id": "own2", "label": "垃圾"})
    assert team("review", "POST", "M/revert", {"by": "admin"}).status_code == 403
    assert team("review", "POST", "M/revert", {"id": "own2"}).status_code == 404
    assert team("review", "POST", "M/revert", {}).status_code == 422
    assert team("review", "POST", "M/learn", {"id": "own2", "retract": True}).status_code == 403
    assert team("review", "POST", "M/revert", {"id": "own0"}).json()["superseded"] == 1
    left = team("review", "GET", "M/records?by=admin&count=true&limit=1").json()
    assert (left["total"], left["records"][0]["meta"]) == (2, {})


def test_a_later_label_without_a_name_is_nobodys(team):
    team("review", "POST", "M/learn", {"id": "new", "text": "优惠", "label": "正常"})
    with Classifier(team.url, "own") as nb:
        nb.learn(id="new", label="垃圾")
        assert "by" not in next(nb.records(id="new"))
        assert nb.people() == [{"name": "review", "labels": 1, "corrected": 1}]


def test_a_label_from_an_outdated_view_is_refused(team):
    seen = team("review", "GET", "M/records?id=own0").json()["records"][0]["ts"].replace("+", "%2B")
    assert (
        team("admin", "POST", f"M/learn?seen={seen}", {"id": "own0", "label": "正常"}).json()["corrected"]
        == 1
    )
    refused = team("review", "POST", f"M/learn?seen={seen}", {"id": "own0", "label": "other"})
    assert (refused.status_code, refused.json()["reason"]) == (409, "outdated")
    assert team("review", "POST", "M/learn?seen=none", {"id": "own0", "label": "正常"}).status_code == 200


def test_the_log_says_who_and_what_but_holds_no_text_and_outlives_the_model(team, monkeypatch):
    for action, body in {
        "configure": {"min_confidence": "0.7"},
        "revert": {"id": "own0"},
        "rebuild": {"ngrams": 2},
        "promote": {},
        "rollback": {},
        "erase": {"contains": "会议"},
    }.items():
        team("admin", "POST", f"M/{action}", body).raise_for_status()
    team("owner", "DELETE", "/v1/models/own").raise_for_status()
    entries = team("admin", "GET", "M/log").json()["entries"]
    done = "erase", "rollback", "promote", "revert", "configure"
    assert [(one["by"], one["action"]) for one in entries] == [
        ("owner", "drop"),
        *(("admin", one) for one in done),
    ]
    assert (entries[1]["options"], entries[1]["counts"]) == (["contains"], {"erased": 2})
    assert "会议" not in json.dumps(entries, ensure_ascii=False) and "own0" not in json.dumps(entries)

    monkeypatch.setattr("stream_nb.lifecycle.logbook.KEPT", 3)
    with Classifier(team.url, "own") as nb:
        nb.configure(min_confidence=0.5)
        assert [one["action"] for one in nb.log()] == ["configure", "drop", "erase"]
