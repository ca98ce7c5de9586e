from click.testing import CliRunner

from evaltrail.cli.main import main
from tests.erasure.support import new_secret
from tests.support import ok


def test_what_is_deleted_comes_back_by_name_but_is_erased_by_id(api):
    def dataset(*arguments):
        settings = {"EVALTRAIL_URL": api.url, "EVALTRAIL_API_KEY": api.key}
        return CliRunner().invoke(main, ["dataset", *arguments], env=settings).output

    first = api.dataset(name="golden")
    ok(api.http.delete(f"datasets/{first}"))
    second = api.dataset(name="golden")
    ok(api.http.delete(f"datasets/{second}"))

    assert "several are named" in dataset("undelete", "golden")
    assert dataset("erase", first, "--yes") == "Erased.\n"
    assert f"is deleted; give its id: {second}\n" in dataset("erase", "golden", "--yes")
    assert dataset("undelete", "golden") == '"golden" is back\n'


def test_erasing_a_text_says_where_it_stays(api):
    secret = new_secret()
    dataset = api.dataset([{"input": secret}], description=secret)
    settings = {"EVALTRAIL_URL": api.url, "EVALTRAIL_API_KEY": api.key}

    said = CliRunner().invoke(main, ["erase", secret, "--yes"], env=settings).output

    after = said.partition("Erased 1 item.\n")[2]
    assert after.startswith("It is also in 1 event, outside any item, row or trace.")
    assert dataset in after
