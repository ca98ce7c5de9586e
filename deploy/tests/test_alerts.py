"""The alerts and the dashboard's queries, by promtool."""

import json
import re

import yaml

from deploy.tests.programs import run
from tests.support import ROOT

MONITORING = ROOT / "deploy/monitoring"
RULES = [str(path) for path in MONITORING.glob("*alerts.yaml")]
SERVICES = ("gateway", "dataset", "experiment", "worker", "scheduler", "trace")
RPCS = 'evaltrail_rpc_seconds_count{component="dataset", code="%s"}'
BACKUP = '{namespace="evaltrail", cronjob="backup"}'
VOLUME = '{namespace="evaltrail", persistentvolumeclaim="data-nats-0"}'
NATS = 'kube_statefulset_status_replicas_ready{namespace="evaltrail", statefulset="nats"}'
DAY = 86_400

# A value each minute, for an hour.
HEALTHY = {
    **{f'evaltrail_ready{{component="{name}", instance="a"}}': "1x60" for name in SERVICES},
    'evaltrail_ready{component="gateway", instance="b"}': "1x50 0x5 1x3",
    'up{job="evaltrail", instance="c"}': "1x60",
    "evaltrail_halted_entities": "0x60",
    RPCS % "OK": "0+100x60",
    RPCS % "NOT_FOUND": "0+100x60",
    RPCS % "UNAVAILABLE": "0+1x60",
    "evaltrail_overloads_total": "0x56 9x3",
    "evaltrail_follower_lag": "3x60",
    "evaltrail_stranded_runs": "0x58 1 1",
    "evaltrail_schedule_delay_seconds": "1x60",
    "evaltrail_alerts_abandoned_total": "4x60",
    "evaltrail_span_backlog_bytes": "50000x60",
    "evaltrail_certificate_expiry_timestamp_seconds": f"{30 * DAY}x60",
    f"kube_cronjob_created{BACKUP}": f"{-9 * DAY}+0x60",
    f"kube_cronjob_status_last_successful_time{BACKUP}": f"{-DAY}+0x60",
    NATS: "3x60",
    f"kubelet_volume_stats_used_bytes{VOLUME}": "50x60",
    f"kubelet_volume_stats_capacity_bytes{VOLUME}": "100x60",
}
# Each change makes its alert fire, and no other. "_" is a series that is absent.
TROUBLES = [
    ("ServiceDown", 'evaltrail_ready{component="trace", instance="a"}', "1x55 0x4"),
    ("ServiceDown", 'evaltrail_ready{component="worker", instance="a"}', "_"),
    ("ReplicaNotReady", 'evaltrail_ready{component="gateway", instance="b"}', "0x60"),
    ("ReplicaNotReady", 'up{job="evaltrail", instance="c"}', "0x60"),
    ("LogDamaged", "evaltrail_halted_entities", "0x59 1"),
    ("RequestsFailing", RPCS % "UNAVAILABLE", "0+20x60"),
    ("Overloaded", "evaltrail_overloads_total", "0+1x60"),
    ("TablesBehind", "evaltrail_follower_lag", "5000x60"),
    ("RunsStranded", "evaltrail_stranded_runs", "1x60"),
    ("SchedulesLate", "evaltrail_schedule_delay_seconds", "0+60x60"),
    ("ScheduleTrouble", 'evaltrail_schedule_trouble{schedule="nightly"}', "1x60"),
    ("WebhookAbandoned", "evaltrail_alerts_abandoned_total", "4x30 5x29"),
    ("SpansBehind", "evaltrail_span_backlog_bytes", "30000000x60"),
    ("CertificateEnding", "evaltrail_certificate_expiry_timestamp_seconds", f"{6 * DAY}x60"),
    ("BackupOverdue", f"kube_cronjob_status_last_successful_time{BACKUP}", f"{-2 * DAY}+0x60"),
    ("BackupOverdue", f"kube_cronjob_status_last_successful_time{BACKUP}", "_"),
    ("NatsNodeMissing", NATS, "2x60"),
    ("VolumeFilling", f"kubelet_volume_stats_used_bytes{VOLUME}", "80x60"),
]


def case(series, *firing):
    expected = [{"labels": f'{{alertname="Evaltrail{name}"}}', "value": 1} for name in firing]
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "1h", "exp_samples": expected}],
    }


def test_each_alert_fires_for_its_trouble_alone(tmp_path):
    cases = [case(HEALTHY | {series: values}, alert) for alert, series, values in TROUBLES]
    tests = {"rule_files": RULES, "tests": [case(HEALTHY), *cases]}
    (tmp_path / "tests.yaml").write_text(yaml.dump(tests))
    run("promtool", "test", "rules", tmp_path / "tests.yaml")

    rules = "".join(path.read_text() for path in MONITORING.glob("*alerts.yaml"))
    assert set(re.findall(r"alert: Evaltrail(\w+)", rules)) == {alert for alert, *_ in TROUBLES}


def test_the_scrape_configuration_and_the_dashboards_queries_are_valid(tmp_path):
    config = yaml.safe_load((MONITORING / "prometheus.yaml").read_text())
    config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
    del config["scrape_configs"][0]["kubernetes_sd_configs"]  # Debian builds without it.
    (tmp_path / "prometheus.yaml").write_text(yaml.dump(config))
    run("promtool", "check", "config", tmp_path / "prometheus.yaml")

    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [t["expr"].replace("$__rate_interval", "1m") for p in panels for t in p["targets"]]
    rules = [{"record": f"query{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    assert f"{len(queries)} rules" in run("promtool", "check", "rules", tmp_path / "rules.yaml")
