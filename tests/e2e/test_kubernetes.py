"""The manifests on a real kube-apiserver, and the CronJob's command on a real Airflow."""

import json
import shutil
from base64 import b64decode

import pytest
import yaml

from sandbox.airflow import Airflow
from sandbox.bugzilla import StandIn, serve
from sandbox.stories import STORY
from tests.e2e.cluster import cluster
from tests.e2e.pod import CHECKOUT, image, run_pod

pytestmark = pytest.mark.e2e

EXAMPLE = "k8s/overlays/example"
IN_NAMESPACE = ("--namespace", "triage")


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def get(kubectl, kind, name):
    return json.loads(succeeded(kubectl("get", kind, name, *IN_NAMESPACE, "--output=json")))


def pod_spec(kubectl):
    return get(kubectl, "cronjob", "triage")["spec"]["jobTemplate"]["spec"]["template"]["spec"]


def create_pod(kubectl, name, spec):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    return kubectl("create", *IN_NAMESPACE, "--filename=-", stdin=json.dumps(pod))


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """A cluster to which the example has been applied, with no warning."""
    with cluster(tmp_path_factory.mktemp("cluster")) as kubectl:
        succeeded(kubectl("apply", "--kustomize", CHECKOUT / EXAMPLE, "--warnings-as-errors"))
        # A controller would make it, and none runs.
        succeeded(kubectl("create", "serviceaccount", "default", *IN_NAMESPACE))
        yield kubectl


def test_a_restricted_namespace_admits_the_job_and_its_pod(kubectl):
    """Only a pod meets the enforcement, so one is made from the CronJob's template."""
    labels = get(kubectl, "namespace", "triage")["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"

    by_hand = ("create", "job", "by-hand", "--from=cronjob/triage", "--warnings-as-errors")
    succeeded(kubectl(*by_hand, *IN_NAMESPACE))
    succeeded(create_pod(kubectl, "admitted", pod_spec(kubectl)))

    volumes = get(kubectl, "pod", "admitted")["spec"]["volumes"]
    assert [each["name"] for each in volumes] == ["settings", "secrets"]  # And no token.


def test_the_same_pod_is_refused_if_it_may_gain_privileges(kubectl):
    """So the server does enforce "restricted"."""
    spec = pod_spec(kubectl)
    spec["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True

    result = create_pod(kubectl, "refused", spec)

    assert result.returncode == 1
    assert 'violates PodSecurity "restricted' in result.stderr


@pytest.mark.parametrize("name", ["triage", "triage-clear"])
def test_the_optional_parts_are_admitted(kubectl, tmp_path, name):
    """The second CronJob has an account of its own, and the first can fetch a token."""
    shutil.copytree(CHECKOUT / "k8s", tmp_path / "k8s")
    overlay, example = tmp_path / "k8s/overlays/token", tmp_path / EXAMPLE / "kustomization.yaml"
    shutil.copy(CHECKOUT / "docs/examples/get_token.py", overlay)
    example.write_text(example.read_text().replace("# components:\n#", "components:\n"))
    apply = ("apply", "--kustomize", overlay, "--dry-run=server", "--warnings-as-errors")

    items = json.loads(succeeded(kubectl(*apply, "--output=json")))["items"]

    by_name = {(each["kind"], each["metadata"]["name"]): each for each in items}
    spec = by_name["CronJob", name]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    settings = by_name["ConfigMap", volumes["settings"]["configMap"]["name"]]
    assert set(settings["data"]) == {"triage.yaml", "get_token.py"}
    assert spec["containers"][0]["image"] == "registry.example.com/triage:0.2.0"
    assert (volumes["secrets"]["secret"]["secretName"], "oauth" in volumes) == (
        name,
        name == "triage",
    )


def test_the_cronjob_files_the_bugs_as_a_user_who_is_not_root(kubectl, tmp_path):
    """With the steps of the how-to: edit the overlay's settings, apply it, make the Secret."""
    site = StandIn("bmo")

    def contents(volume):
        if "secret" in volume:
            data = get(kubectl, "secret", volume["secret"]["secretName"])["data"]
            return {name: b64decode(value) for name, value in data.items()}
        data = get(kubectl, "configmap", volume["configMap"]["name"])["data"]
        return {name: text.encode() for name, text in data.items()}

    with image() as root, serve(site) as bugzilla_url, Airflow(2) as airflow:
        shutil.copytree(CHECKOUT / "k8s", tmp_path / "k8s")
        path = tmp_path / EXAMPLE / "triage.yaml"
        settings = yaml.safe_load(path.read_text()) | {"stuck_after": "1s"}
        settings["airflow"] |= {"url": airflow.url, "username": airflow.viewer_username}
        settings["bugzilla"] |= {"url": bugzilla_url, "login": "bot@example.com"}
        path.write_text(yaml.safe_dump(settings))
        succeeded(kubectl("apply", "--kustomize", path.parent))
        secret = ["create", "secret", "generic", "triage", *IN_NAMESPACE]
        secret += [f"--from-literal=airflow__password={airflow.viewer_password}\n"]
        succeeded(kubectl(*secret, "--from-literal=bugzilla__api_key=key-bot\n"))
        spec = pod_spec(kubectl)
        airflow.wait_until_settled()

        result = run_pod(spec, contents, root)

    assert result.returncode == 0, result.stderr
    assert spec["securityContext"]["runAsUser"] != 0
    summaries = [bug.summary for bug in site.bugs.values()]
    assert len(summaries) == len(STORY.roots)
    for each in STORY.roots:
        assert any(f"{each.dag_id}.{each.task_id}" in summary for summary in summaries)
    descriptions = [bug.comments[0].text for bug in site.bugs.values()]
    assert all(settings["airflow"]["public_url"] in text for text in descriptions)
    assert not any(airflow.url in text for text in descriptions)
    assert [json.loads(line) for line in result.stderr.splitlines()][-1]["exit_status"] == 0
