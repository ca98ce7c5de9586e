"""The experiment service's queries."""

from evaltrail.core.store.sql import load_queries

SQL = {
    name: query
    for part in ("", ".connections", ".erasure", ".evaluators", ".permits", ".prompts", ".runs")
    for name, query in load_queries(f"{__package__}{part}").items()
}
