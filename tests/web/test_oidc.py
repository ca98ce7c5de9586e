"""Signing in through a real provider, oidc-provider, in a real browser."""

import json
import os
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from evaltrail.cli.local.ports import free_ports
from harness.stack import EVALTRAIL, eventually
from tests.support import Api, refused, replica
from tests.web.support import press, save, shows

SIGN_ON = "Continue with single sign-on"


@contextmanager
def gateway(stack, port, **settings):
    given = {
        "EVALTRAIL_HTTP_PORT": port,
        "EVALTRAIL_PUBLIC_URL": f"http://127.0.0.1:{port}",
        "EVALTRAIL_OIDC_CLIENT_ID": "evaltrail",
        "EVALTRAIL_OIDC_CLIENT_SECRET": "dummy-client-secret",
        "EVALTRAIL_OIDC_SCOPES": "email profile groups",
        **{f"EVALTRAIL_OIDC_{name.upper()}": value for name, value in settings.items()},
    }
    assignments = [f"{name}={value}" for name, value in given.items()]
    with replica(stack, "gateway", ["env", *assignments, *EVALTRAIL, "serve", "gateway"]):
        yield given["EVALTRAIL_PUBLIC_URL"]


@pytest.fixture(scope="module")
def site(stack, root, tmp_path_factory):
    """Two more gateways, whose sessions last an hour and two seconds, and their provider."""
    shop, lab = (root.post("projects", name=uuid.uuid4().hex) for _ in "12")
    roles = {
        "ops": {"*": "admin"},
        "everyone": {"*": "viewer"},
        "shop": {shop["name"]: "editor"},
        "lab": {lab["id"]: "viewer", "no such project": "admin"},
    }
    ports, people = free_ports(), tmp_path_factory.mktemp("provider") / "people.json"
    port, usual, brief = next(ports), next(ports), next(ports)
    settings = {"issuer": f"http://localhost:{port}", "roles": json.dumps(roles)}
    callbacks = [f"http://127.0.0.1:{each}/sign-in/oidc/callback" for each in (usual, brief)]
    with ExitStack() as running:
        url = running.enter_context(gateway(stack, usual, **settings))
        while_down = httpx.get(f"{url}/sign-in/oidc", trust_env=False)
        provider = running.enter_context(
            subprocess.Popen(
                ["node", Path(__file__).parent / "provider/serve.js", str(port), *callbacks],
                env={**os.environ, "PEOPLE": str(people)},
                stdout=subprocess.PIPE,
            )
        )
        running.callback(provider.kill)
        brief_url = running.enter_context(gateway(stack, brief, session_minutes=0.03, **settings))
        assert b"listening\n" in provider.stdout, "the provider did not start; run ./dev test"

        def enrol(login, *groups):
            claims = {"email": f"{login}@example.com", "groups": groups}
            people.write_text(json.dumps({login: claims}))

        yield SimpleNamespace(
            url=url, brief_url=brief_url, shop=shop, lab=lab, enrol=enrol, while_down=while_down
        )


@pytest.fixture
def window(browser, site):
    with browser.new_context(base_url=site.url) as context:
        context.set_default_timeout(20_000)
        yield context.new_page()


def log_in(page, login):
    page.get_by_placeholder("Enter any login").fill(login)
    page.get_by_placeholder("and password").fill("dummy")
    press(page, "Sign-in")
    with page.expect_response(lambda response: "/sign-in/oidc/callback" in response.url) as back:
        press(page, "Continue")
    page.wait_for_url("http://127.0.0.1:*/**")
    return back.value.url


def sign_on(page, site, login, *groups, path="/datasets"):
    """Returns the address to which the provider sent the browser back."""
    site.enrol(login, *groups)
    page.goto(path)
    page.get_by_role("link", name=SIGN_ON).click()
    return log_in(page, login)


def session_of(page):
    (secret,) = [each["value"] for each in page.context.cookies() if each["value"][:4] == "ets_"]
    return secret


def test_a_person_has_their_groups_role_in_each_project_and_is_named_in_the_audit_trail(
    window, site, root
):
    theirs = root.dataset(name="samples", projectId=site.lab["id"])
    hidden = root.dataset()
    sign_on(window, site, "editor", "shop", "lab", "other", path=f"/datasets/{theirs}")
    expect(window.get_by_role("heading", name="samples")).to_be_visible()
    expect(window.get_by_role("link", name="Import a file")).to_have_count(0)
    switch = window.get_by_label("Project")
    assert set(switch.locator("option").all_inner_texts()) == {site.shop["name"], site.lab["name"]}

    with window.expect_navigation():
        switch.select_option(site.shop["id"])
    window.context.new_page().goto(f"/datasets/{theirs}")  # Another tab, in the other project.
    press(window, "New dataset")
    save(window, "Create", Name="orders")
    created, *_ = root.get("audit", projectId=site.shop["id"], type="DatasetCreated")["events"]
    assert created["actor"]["name"] == "editor@example.com"
    (signed_in,) = root.get("audit", actor=created["actor"]["id"], type="SignedIn")["events"]
    assert f"editor of {site.shop['id']}, viewer of {site.lab['id']}" in signed_in["summary"]
    assert root.get("keys", name="editor@example.com")["keys"] == []

    assert window.goto(f"/datasets/{hidden}").status == 404
    with Api(site.url, f"{session_of(window)}.{site.lab['id']}") as in_lab:
        assert "editor@example.com lacks" in refused(in_lab.http.delete(f"datasets/{theirs}"), 403)
    with Api(site.url, f"{session_of(window)}.default") as elsewhere:
        refused(elsewhere.http.get(f"datasets/{hidden}"), 404)


def test_a_role_in_one_project_outranks_a_lower_one_in_all(window, site, root):
    own, other = root.dataset(projectId=site.shop["id"]), root.dataset()
    sign_on(window, site, "reader", "everyone", "shop")
    for dataset, buttons in ((own, 1), (other, 0)):
        assert window.goto(f"/datasets/{dataset}").ok
        assert min(window.get_by_role("link", name="Import a file").count(), 1) == buttons


def test_a_person_with_no_mapped_group_is_told_so(window, site):
    sign_on(window, site, "visitor", "<b>guests</b>")
    shows(window, "You are visitor@example.com, but none of your groups (<b>guests</b>) has a role")
    window.goto("/datasets")
    expect(window.get_by_label("API key")).to_be_visible()


def test_a_session_is_renewed_only_while_the_person_is_in_a_group(window, site, stack):
    def lapse():
        with Api(stack.url, session_of(window)) as copy:
            eventually(lambda: "session has ended" in copy.http.get("datasets").text)

    sign_on(window, site, "leaver", "shop", path=f"{site.brief_url}/sign-in?next=/healthz")
    lapse()
    window.goto(f"{site.brief_url}/sign-in?next=/healthz?again", wait_until="commit")
    window.wait_for_url(f"{site.brief_url}/healthz?again")
    site.enrol("leaver", "alumni")
    lapse()
    window.goto(f"{site.brief_url}/datasets", wait_until="commit")
    shows(window, "none of your groups (alumni) has a role")


def test_a_session_leaves_nothing_that_lasts_and_signing_out_ends_its_copies(window, site, root):
    sign_on(window, site, "operator", "ops", path="/settings/keys")
    press(window, "New key")
    window.get_by_label("Name").fill("made by a person")
    press(window, "Create")
    expect(window.locator(".reveal")).to_contain_text("shown only once")
    (key,) = root.get("keys", name="made by a person")["keys"]
    assert key["createdBy"]["name"] == "operator@example.com"
    assert key["expiresAt"] > key["createdAt"]

    with Api(root.url, session_of(window)) as copy:
        endless = copy.http.post("keys", json={"name": "k", "role": "admin"})
        assert 'give "expiresAt"' in refused(endless, 400)
        refused(copy.http.post(f"{root.url}/sign-in/links"), 403)
        form = {"data": {"key": copy.key}, "headers": {"sec-fetch-site": "same-origin"}}
        assert "needs an API key" in copy.http.post(f"{root.url}/sign-in", **form).text
        window.goto("/datasets")
        press(window, "Sign out")
        window.wait_for_url("/sign-in")
        assert "session has ended" in refused(copy.http.get("datasets"), 401)


@pytest.mark.parametrize(
    ("parameter", "problem"),
    [
        ("state", "began in another browser"),
        ("nonce", "nonce"),
        ("code_challenge", "invalid_grant"),
    ],
)
def test_an_answer_to_another_request_is_refused(window, site, parameter, problem):
    site.enrol("editor", "shop")
    asked = httpx.URL(window.request.get("/sign-in/oidc", max_redirects=0).headers["location"])
    window.goto(str(asked.copy_set_param(parameter, "A" * 43)))
    log_in(window, "editor")
    expect(window.get_by_role("alert")).to_contain_text(problem)
    assert window.request.get("/api/v1/datasets").status == 401


def test_a_sign_in_that_is_cancelled_or_repeated_says_so(window, site):
    window.goto("/sign-in/oidc")
    window.get_by_role("link", name="Cancel").click()
    shows(window, "The identity provider did not sign you in")
    assert window.goto(sign_on(window, site, "editor", "shop")).status == 403


def test_while_the_provider_is_down_a_key_can_still_be_used(site):
    assert site.while_down.status_code == 503
    assert "The identity provider is not answering" in site.while_down.text
    assert "API key" in site.while_down.text
