def newest(api, type_, **filters):
    return api.get("audit", type=type_, limit=1, **filters)["events"][0]


def values_of(change):
    """Each field's values before and after, where ... is none."""
    return {
        field["name"]: "secret"
        if field["secret"]
        else (field.get("before", ...), field.get("after", ...))
        for field in change["fields"]
    }


def told(api, type_, **filters):
    """What the newest event of this type did, by each thing's type, id and kind of change."""
    changes = api.all(f"audit/{newest(api, type_, **filters)['id']}", "changes")
    return {(each["objectType"], each["id"], each.get("type")): values_of(each) for each in changes}


def values(api, type_, **filters):
    """Of the only thing that it changed."""
    (only,) = told(api, type_, **filters).values()
    return only
