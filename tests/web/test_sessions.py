import httpx
import pytest

from evaltrail.sdk import Client
from tests.support import refused

OWN_PAGE = {"sec-fetch-site": "same-origin"}


@pytest.fixture
def visitor(stack):
    with httpx.Client(base_url=stack.url, trust_env=False) as client:
        yield client


@pytest.fixture
def member(visitor, api):
    assert visitor.post("/sign-in", data={"key": api.key}, headers=OWN_PAGE).status_code == 303
    return visitor


def test_signing_in_leads_back_to_the_page_with_a_guarded_cookie(visitor, api):
    form = visitor.get("/traces?q=a").headers["location"]
    assert visitor.post(form, data={"key": "et_wrong"}, headers=OWN_PAGE).status_code == 403
    reply = visitor.post(form, data={"key": api.key}, headers=OWN_PAGE)
    assert reply.headers["location"] == "/traces?q=a"
    cookie = reply.headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert api.key not in cookie
    assert "default-src 'none'" in visitor.get("/traces").headers["content-security-policy"]


@pytest.mark.parametrize("target", ["//example.com", "https://example.com", "/\\example.com"])
def test_signing_in_leads_to_no_other_site(visitor, api, target):
    reply = visitor.post(
        "/sign-in", params={"next": target}, data={"key": api.key}, headers=OWN_PAGE
    )
    assert reply.headers["location"] == "/"


def test_another_site_can_neither_sign_in_nor_write(member, api):
    foreign = {"sec-fetch-site": "cross-site", "origin": "https://example.com"}
    assert member.post("/sign-in", data={"key": api.key}, headers=foreign).status_code == 403
    assert "did not come from" in refused(member.post("/api/v1/datasets", json={"name": "d"}), 403)
    assert api.get("datasets")["datasets"] == []


def test_a_link_signs_in_once_and_not_by_being_opened(visitor, api):
    with Client(url=api.url, api_key=api.key) as client:
        link = httpx.URL(client.sign_in_link())
    assert "set-cookie" not in visitor.get(link).headers
    form = {"token": link.params["token"]}
    assert visitor.post("/sign-in", data=form, headers=OWN_PAGE).status_code == 303
    assert visitor.get("/datasets").status_code == 200
    assert "has been used" in visitor.post("/sign-in", data=form, headers=OWN_PAGE).text


def test_a_session_makes_no_links(member):
    assert member.post("/sign-in/links", headers={"x-evaltrail-page": "1"}).status_code == 401


def test_signing_out_ends_the_session_and_its_copies_but_not_the_key(member, api):
    copy = httpx.Cookies(member.cookies)
    for _ in "12":
        assert member.post("/sign-out", headers={"x-evaltrail-page": "1"}).is_success
        assert not member.cookies
        member.cookies = copy
        assert member.get("/datasets").status_code == 303
    events = api.get("audit", actor=api.key_id)["events"]
    assert [event["type"] for event in events] == ["SignedOut", "SignedIn"]


def test_revoking_the_key_ends_the_session(member, api, root):
    root.http.delete(f"keys/{api.key_id}")
    assert member.get("/datasets").status_code == 303


def test_another_projects_pages_are_not_found(member, new_api):
    other = new_api()
    dataset = other.dataset(name="theirs")
    assert member.get(f"/datasets/{dataset}").status_code == 404
    assert "theirs" not in member.get(f"/datasets?project={other.project}").text


def test_a_link_that_braintrust_prints_opens_with_a_session(member, api):
    experiment = api.experiment(name="e")
    project = api.get("projects")["projects"][0]["name"]
    reply = member.get(f"/braintrust/app/evaltrail/p/{project}/experiments/e")
    assert reply.headers["location"].endswith(f"/experiments/{experiment}")
