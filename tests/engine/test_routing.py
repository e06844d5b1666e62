"""The names that a route gives, and what the router does when one tenant is in trouble."""

import pickle

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import Classifier, InvalidRecord, InvalidSetting
from stream_nb.core.services import Routing
from stream_nb.engine.route import Route
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from stream_nb.store.protocol import name_and_role
from stream_nb.text.featurizer import Featurizer
from tests.models import seeded

_VALUES = st.text("aA-._@/ é{}*", min_size=1, max_size=4).filter(str.strip) | st.text(min_size=60).filter(
    str.strip
)


def lessons(workspace, **more):
    pairs = ("card charged twice", "billing"), ("cannot log in", "account")
    return [
        {
            "id": at,
            "workspace": workspace,
            "text": text,
            "label": label,
            "team": label,
            "tags": [label],
            **more,
        }
        for at, (text, label) in enumerate(pairs)
    ]


@seeded(300)
@given(st.lists(st.tuples(_VALUES, _VALUES), min_size=2, max_size=30, unique=True))
def test_no_two_tenants_or_targets_share_a_name(pairs):
    route = Route("{org}-{user}", Routing(target=("a", "A")))
    names = [
        name for org, user in pairs for name in route.models_of(route.tenant_of({"org": org, "user": user}))
    ]
    assert len(set(names)) == 2 * len(pairs)
    assert all(name_and_role(name) == (name, "current") for name in names)


def test_a_value_cannot_pose_as_the_name_that_another_was_given():
    route = Route("ws-{workspace}", Routing())
    name = route.tenant_of({"workspace": "bo@example.org"})
    assert route.tenant_of({"workspace": name.removeprefix("ws-")}) != name


@pytest.mark.parametrize("template", ["{a}{b}", "ws-{", "ws {a}", "{a}@candidate", "x" * 100 + "{a}"])
def test_a_template_that_could_give_a_wrong_name_is_refused(template):
    with pytest.raises(InvalidSetting):
        Classifier(model=template)


def test_a_tenant_cannot_be_the_register():
    with Classifier(model="{workspace}") as nb:
        nb.learn_many(lessons("a") + lessons("_routes"))
        assert [one["documents"] for one in nb.models()] == [2, 2]


def test_the_number_of_models_is_limited_until_one_leaves():
    with Classifier(model="ws-{workspace}", max_models=2) as nb:
        nb.learn_many(lessons(1) + lessons(2))
        with pytest.raises(InvalidRecord, match="2 routed models") as raised:
            nb.learn_many(lessons(3))
        assert raised.value.reason == "max_models"
        assert nb.learn("more", "billing", workspace=1)["learned"] == 1
        nb.drop({"workspace": 2})
        assert nb.learn_many(lessons(3))["learned"] == 2


def test_a_model_of_the_wrong_kind_holds_up_no_other():
    with Classifier(model="ws-{workspace}", label_field="tags", multi_label=True) as nb:
        nb.model_for({"workspace": 1}).create(multi_label=False)
        both = [one | {"tags": ["a", "b"]} for one in lessons(1) + lessons(2)]
        counts = nb.learn_many(both, errors="skip")
        assert (counts["learned"], counts["rejected"]) == (2, 2)


def test_a_damaged_model_holds_up_no_other(tmp_path):
    url = f"sqlite:///{tmp_path}/m.db"
    with Classifier(url, "ws-{workspace}") as nb:
        nb.learn_many(lessons(1) + lessons(2))
    damage(url, "ws-1")
    with Classifier(url, "ws-{workspace}") as nb:
        counts = nb.learn_many(lessons(1, id=None) + lessons(2, id=None), errors="skip")
        assert (counts["learned"], counts["rejected"]) == (2, 2)
        broken, sound = nb.tag_many([{"workspace": one, "text": "card charged twice"} for one in (1, 2)])
        assert (broken.status, sound.label) == ("rejected", "billing")
        assert broken.error.startswith("unusable_model")


def damage(url, name):
    with open_store(url, name) as store:
        store.put(read_model(store).head.cursor.generation, "state", {b"meta": b"{"})


def test_a_text_is_tokenized_once_for_all_targets(monkeypatch):
    with Classifier(model="ws-{workspace}", target="team", multi_target="tags") as nb:
        nb.learn_many(lessons(1))
        seen, tokenize = [], Featurizer._text_keys
        monkeypatch.setattr(
            Featurizer, "_text_keys", lambda self, texts: seen.extend(texts) or tokenize(self, texts)
        )
        nb.tag_many([{"workspace": 1, "text": f"card {word}"} for word in ("lost", "found")])
        assert seen == ["card lost", "card found"]


def test_erasing_from_one_target_reaches_the_others_and_no_other_tenant():
    with Classifier(model="ws-{workspace}", target="team", multi_target="tags") as nb:
        nb.learn_many([one | {"tags": ["x"]} for one in lessons(1) + lessons(2)])
        assert nb.model_for({"workspace": 1}, "team").erase(label="billing")["erased"] == 1
        assert [one["documents"] for one in nb.models()] == [1, 1, 2, 2]


def test_one_target_can_leave_by_itself():
    with Classifier(model="ws-{workspace}", target="team", multi_target="tags") as nb:
        nb.learn_many(lessons(1))
        nb.model_for({"workspace": 1}, "tags").drop(forever=True)
        counts = nb.learn_many(lessons(1, id=None))
        assert (counts["learned"], counts["skipped"]) == (2, 2)
        assert [one["model"] for one in nb.models()] == ["ws-1.team"]


def test_the_pool_keeps_to_its_budget_and_loses_nothing():
    with Classifier(model="ws-{workspace}", memory_budget=1, likelihood="multinomial") as nb:
        for _ in range(2):
            nb.learn_many([one for tenant in range(40) for one in lessons(tenant, id=None)])
        assert len(nb._router.pool.names) <= 10
        assert {one["documents"] for one in nb.models()} == {4}
        assert {one.label for one in nb.tag_many(lessons(tenant)[0] for tenant in range(40))} == {"billing"}


def test_a_frame_comes_back_with_columns_for_each_target(tmp_path):
    frame = pandas.DataFrame(lessons("a"), index=[5, 9])
    with Classifier(f"sqlite:///{tmp_path}/m.db", "ws-{workspace}", target="team", multi_target="tags") as nb:
        nb.learn_many(frame)
        with pickle.loads(pickle.dumps(nb)) as copy:
            tagged = copy.tag_frame(frame)
    assert tagged["team.label"].to_dict() == {5: "billing", 9: "account"}
    assert list(map(list, tagged["tags.labels"])) == [["billing"], ["account"]]
