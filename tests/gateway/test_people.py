import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltrail.api.v1.access_pb2 import Project
from evaltrail.api.v1.common_pb2 import Actor
from evaltrail.core.errors import Fatal
from evaltrail.core.rpc.keyring import Caller
from evaltrail.core.settings import Settings
from evaltrail.gateway.access.oidc import Provider
from evaltrail.gateway.access.people import actor_of, grants_for, groups_in

ROLES = ["viewer", "editor", "admin"]
PROJECTS = [Project(id="p1", name="shop"), Project(id="p2", name="*"), Project(id="p3", name="p1")]
GROUPS = st.sampled_from("abc")
NAMED = st.sampled_from(["*", "shop", "p1", "p2", "p3", "gone"])


@given(st.dictionaries(GROUPS, st.dictionaries(NAMED, st.sampled_from(ROLES))), st.sets(GROUPS))
def test_in_each_project_a_person_has_the_highest_role_of_their_groups(roles, groups):
    grants = grants_for(groups, roles, PROJECTS)
    # A project's name cannot take what was given to another's id, or to all projects.
    for project, names in (("p1", ["p1", "shop"]), ("p2", ["p2"]), ("p3", ["p3"])):
        held = [roles.get(group, {}).get(name) for group in groups for name in ("*", *names)]
        best = max((ROLES.index(role) + 1 for role in held if role), default=0)
        caller = Caller.person(Actor(), grants, project) if grants else None
        assert (caller.role if caller and caller.sees(project) else 0) == best


@pytest.mark.parametrize(
    ("claims", "name", "groups"),
    [
        ({"groups": ["a", 1, {}]}, "groups", ["a"]),
        ({"groups": "a b"}, "groups", ["a b"]),
        ({"realm": {"roles": ["a"]}}, "realm.roles", ["a"]),
        ({"https://example.com/groups": ["a"]}, "https://example.com/groups", ["a"]),
        ({"realm": "roles"}, "realm.roles", None),
        ({}, "groups", None),
    ],
)
def test_groups_are_found_in_a_claim(claims, name, groups):
    assert groups_in(claims, name) == groups


def test_a_person_is_known_by_their_subject_and_never_by_an_unverified_address():
    def actor(**claims):
        return actor_of({"iss": "i", "sub": "s", "email": "a@example.com", **claims})

    assert actor().id == actor(email="b@example.com").id != actor(sub="t").id != actor(iss="j").id
    assert actor(email_verified=False).name == "s"
    assert actor(email_verified=False, preferred_username="n\0\n").name == "n"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("oidc_issuer", "http://login.example.com"),
        ("oidc_client_id", ""),
        ("oidc_roles", ""),
        ("oidc_roles", '{"ops": "admin"}'),
        ("oidc_roles", '{"ops": {"*": "service"}}'),
    ],
)
def test_a_wrong_setting_is_named(name, value):
    right = {"oidc_issuer": "https://login.example.com", "oidc_client_id": "c", "oidc_roles": "{}"}
    with pytest.raises(Fatal, match=f"EVALTRAIL_{name.upper()}"):
        Provider(Settings("key", **right | {name: value}), None)
