from harness.stack import eventually
from tests.support import numbered_items


def save(api, model, run=None, items=40, **fields):
    request = api.run_request(api.dataset(numbered_items(items)), model, **run or {})
    return api.post("schedules", run=request, **{"every": {"minutes": 5}, **fields})


def firings(api, schedule):
    """Oldest first."""
    return api.all(f"schedules/{schedule['id']}/firings", "firings")[::-1]


def fire(api, schedule):
    """Triggers it, and returns the firing once that has ended and sent any alert."""
    api.http.post(f"schedules/{schedule['id']}:trigger")

    def ended():
        last = firings(api, schedule)[-1]
        return last["endedAt"] and (last["alert"] or {}).get("status") != "pending" and last

    return eventually(ended)
