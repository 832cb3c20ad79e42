"""The manifests are valid and safe, and their own commands work on loopback."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import jsonschema
import kubernetes_validate
import psutil
import pytest
import yaml
from packaging.requirements import Requirement

from dask_mom import load, read_table
from tests.cli.tables import sales

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
JOB, POLICY = yaml.safe_load_all((DEPLOY / "kubernetes/fit.yaml").read_text())
CRON = yaml.safe_load((DEPLOY / "kubernetes/screen.yaml").read_text())
PODS = {
    "runner": JOB["spec"]["job"]["spec"],
    "scheduler": JOB["spec"]["cluster"]["spec"]["scheduler"]["spec"],
    "worker": JOB["spec"]["cluster"]["spec"]["worker"]["spec"],
    "screen": CRON["spec"]["jobTemplate"]["spec"]["template"]["spec"],
}


def test_the_standard_objects_are_valid():
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        for name, spec in PODS.items()
    ]
    for document in (CRON, POLICY, *pods):
        kubernetes_validate.validate(document, "1.32", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate({**CRON, "spec": {"schedul": ""}}, "1.32", strict=True)


def test_the_dask_job_follows_the_operator_s_schema():
    charts = Path(sys.prefix, "crds/dask_kubernetes/operator/deployment/helm")
    definition = yaml.safe_load((charts / "dask-kubernetes-operator/crds/daskjob.yaml").read_text())
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    jsonschema.validate(JOB, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**JOB, "spec": {**JOB["spec"], "job": {"spec": []}}}, schema)


def test_nothing_is_root_unpinned_or_open():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    assert re.search(r"^USER [1-9]", dockerfile, re.MULTILINE)
    images = re.findall(r"^FROM (\S+)", dockerfile, re.MULTILINE)
    images += [pod["containers"][0]["image"] for pod in PODS.values()]
    assert all(re.search(r":\d+\.\d+\.\d+", image) for image in images)
    assert all(pod["securityContext"]["runAsNonRoot"] for pod in PODS.values())
    assert not any("ports" in service for service in COMPOSE.values())
    assert JOB["spec"]["cluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"


def test_the_image_s_pins_satisfy_the_package():
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", (DEPLOY / "requirements.txt").read_text(), re.M))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for needed in map(Requirement, project["dependencies"] + extras["s3"] + extras["delta"]):
        assert pins[needed.name] in needed.specifier


class Loopback:
    """Runs a manifest's commands, with its hosts, ports and bucket moved to this machine."""

    def __init__(self, bucket, **environment):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = str(probe.getsockname()[1])
        self.moves = {
            r"(mom-fit-)?scheduler(?=:8786)|0\.0\.0\.0": "127.0.0.1",
            "8786": port,
            "s3://example-bucket": bucket.url,
        }
        self.environment = {**os.environ, **{k: self.moved(v) for k, v in environment.items()}}
        self.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def moved(self, text):
        for pattern, new in self.moves.items():
            text = re.sub(pattern, new, text)
        return text

    def words(self, command, **variables):
        """Kubernetes fills in $(NAME), and turns $$ into $."""
        known = {**self.environment, **variables}
        filled = (re.sub(r"(?<!\$)\$\((\w+)\)", lambda m: known[m[1]], word) for word in command)
        return [self.moved(word).replace("$$", "$") for word in filled]

    def run(self, command):
        options = {"capture_output": True, "text": True, "timeout": 150}
        return subprocess.run(self.words(command), env=self.environment, **options)

    @contextmanager
    def cluster(self, scheduler, worker):
        worker = [*worker, "--host=127.0.0.1"]
        commands = [self.words(scheduler), *(self.words(worker, DASK_WORKER_NAME=n) for n in "ab")]
        started = [psutil.Popen(command, env=self.environment) for command in commands]
        try:
            yield
        finally:
            everyone = [*started, *(c for p in started for c in p.children(recursive=True))]
            for process in everyone:
                process.kill()
            for process in started:
                process.wait()


def command_of(pod):
    return PODS[pod]["containers"][0]["command"] + PODS[pod]["containers"][0]["args"]


def fit(place, bucket, command):
    fitted = place.run(command)
    assert fitted.returncode == 0, fitted.stdout + fitted.stderr
    assert load(f"{bucket.url}/models/price.json").coef_ == pytest.approx([3, 2], abs=0.1)


@pytest.fixture
def bucket(folder, s3):
    s3.fs.put("sales", f"{s3.url}/sales/history", recursive=True)
    return s3


def test_the_cron_job_learns_from_the_days_before_the_one_that_it_checks(s3):
    """One day is missing, and today's delivery has begun. A run may cross midnight."""
    ages, today = [10, 9, 8, 7, 6, 4, 3, 2, 1, 0], datetime.now(UTC)
    for number, age in enumerate(ages):
        rows = sales()[400 * number : 400 * (number + 1)]
        path = f"{s3.url}/sales/daily/dt={today - timedelta(age):%F}/part-0.parquet"
        s3.fs.pipe(path, rows.to_parquet(index=False))
    screened = Loopback(s3).run(command_of("screen"))
    assert screened.returncode == 3, screened.stdout + screened.stderr
    facts = json.loads(screened.stdout)
    assert facts["findings"] == []
    n_days = 8 + (f"{today:%F}" in facts["report"])
    assert load(facts["report"].replace("report.html", "gate.json")).n_rows_ == 400 * n_days
    clean, held = (read_table(facts[name]).to_dask().compute() for name in ("clean", "quarantine"))
    assert (len(clean) + len(held), sum(held["size"] == -9999)) == (400, 8)
    assert s3.fs.cat_file(facts["report"]).lower().startswith(b"<!doctype html>")


def test_the_compose_cluster_works_from_s3_to_s3(bucket):
    address = COMPOSE["dask-mom"]["environment"]["DASK_SCHEDULER_ADDRESS"]
    place = Loopback(bucket, DASK_SCHEDULER_ADDRESS=address)
    with place.cluster(*(shlex.split(COMPOSE[s]["command"]) for s in ("scheduler", "worker"))):
        fit(place, bucket, COMPOSE["dask-mom"]["entrypoint"] + command_of("runner")[1:])


def test_the_kubernetes_jobs_work_from_s3_to_s3_over_tls(bucket, folder):
    subprocess.run(["sh", DEPLOY / "certificates.sh", "tls"], check=True, capture_output=True)
    settings = (DEPLOY / "tls.yaml").read_text().replace("/run/tls", str(folder / "tls"))
    (folder / "tls.yaml").write_text(settings)
    variables = {each["name"]: each["value"] for each in PODS["runner"]["containers"][0]["env"]}
    place = Loopback(bucket, **variables | {"DASK_CONFIG": str(folder / "tls.yaml")})
    with place.cluster(command_of("scheduler"), command_of("worker")):
        fit(place, bucket, command_of("runner"))
        del place.environment["DASK_CONFIG"]
        refused = place.run(command_of("runner"))
    assert refused.returncode == 1
    assert "Cannot connect" in refused.stderr
