import json
import re

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support import ROOT

MONITORING = ROOT / "deploy/monitoring"
ENDINGS = {"counter": ["_total"], "histogram": ["_bucket", "_count", "_sum"], "gauge": [""]}


def test_the_alerts_and_the_dashboard_name_only_metrics_that_are_exported(stack):
    exported = {
        family.name + ending
        for url in stack.state.metrics.values()
        for family in text_string_to_metric_families(httpx.get(url, trust_env=False).text)
        for ending in ENDINGS[family.type]
    }
    (group,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    for query in (*group["rules"], *(target for panel in panels for target in panel["targets"])):
        bare = re.sub(r"\{.*?\}|\[.*?\]|\w+ by \(.*?\)|\w+\(|\bor\b", " ", query["expr"])
        named = set(re.findall(r"\b[a-z]\w*", bare)) - {"up"}  # Prometheus makes that one.
        assert named
        assert named <= exported
