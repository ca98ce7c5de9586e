import uuid


def new_secret():
    return f"Secret{uuid.uuid4().hex}"


def files_holding(stack, text):
    files = (path for path in (stack.directory.path / "nats").rglob("*") if path.is_file())
    found = []
    for path in files:
        try:
            if text.encode() in path.read_bytes():
                found.append(path.name)
        except FileNotFoundError:
            pass  # NATS has just replaced it.
    return found


def search(api, text, **fields):
    found = api.post("/erasures:search", text=text, **fields)
    assert found["nextCursor"] is None
    return found
