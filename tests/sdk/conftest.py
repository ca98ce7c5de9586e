import pytest

from evaltrail.sdk import git


@pytest.fixture(autouse=True)
def environment(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {
        "URL": api.url,
        "API_KEY": api.key,
        "OUTBOX": tmp_path / "outbox",
        "DATA_DIR": tmp_path,
        "PROJECT": "",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"EVALTRAIL_{name}", str(value))
    for name in (*git._BRANCH_VARIABLES, *git._TARGET_VARIABLES):
        monkeypatch.delenv(name, raising=False)
