"""The unattended job: its digest, its heartbeat and its log, through the command line."""

import json
import logging
import re
import warnings
from functools import cache
from unittest.mock import Mock

import httpx
import pytest

from tests.builders import a_finding
from tests.filing.desk import Desk
from tests.reporting.reports import a_report
from triage.cli import report as job
from triage.cli.job_ending import log_write
from triage.cli.report import do_job
from triage.errors import ServerError

WEBHOOK = "http://s3cret-room.example.com/services/s3cret/?s3cret=1"
HEARTBEAT = "http://s3cret-ping.example.com/s3cret"


@pytest.fixture(autouse=True)
def ends_with(monkeypatch):
    """Stands in for the job, which gives a report or raises. By default it has filed bug 1."""

    def arrange(outcome):
        def play(*_, writes, **__):
            if isinstance(outcome, Exception):
                raise outcome
            for write in outcome.plan.writes if writes else ():
                log_write(write)
            return outcome

        monkeypatch.setattr(job, "do_job", Mock(side_effect=play))

    arrange(one_bug_filed())
    return arrange


@cache
def one_bug_filed():
    return a_report(plan=Desk().run(a_finding()), written=True)


@pytest.fixture
def webhook(network, monkeypatch):
    monkeypatch.setenv("TRIAGE_WEBHOOK_URL", WEBHOOK)
    return network.post(WEBHOOK).respond(text="ok")


@pytest.fixture
def heartbeat(network, monkeypatch):
    monkeypatch.setenv("TRIAGE_HEARTBEAT_URL", HEARTBEAT)
    return network.get(HEARTBEAT).respond(html="<p>Thanks")


@pytest.fixture
def logged(triage, monkeypatch):
    monkeypatch.setenv("TRIAGE_LOG_FORMAT", "json")
    return lambda *words, **more: [*map(json.loads, triage(*words, **more).err.splitlines())]


def posted(webhook):
    (call,) = webhook.calls
    return json.loads(call.request.content)["text"]


@pytest.mark.parametrize("major", [3])
@pytest.mark.usefixtures("airflow", "standin")
def test_a_whole_run_logs_its_write_posts_and_beats(triage, world, monkeypatch, webhook, heartbeat):
    """The digest links the bug that has just been filed."""
    monkeypatch.setattr(job, "do_job", do_job)
    world.dag("ingest").task("load")
    world.breaks("ingest.load")
    world.play()
    result = triage("run")

    bug = "https://bugzilla.example.com/show_bug.cgi?id=1"
    assert (result.status, result.err) == (0, f"filed bug 1: {bug}\n")
    assert f"<{bug}|bug 1>" in posted(webhook)
    assert heartbeat.call_count == 1


def test_a_report_calls_neither(triage, webhook, heartbeat):
    """Trying it out by hand must not hide that the job has stopped."""
    result = triage("report")

    assert (result.status, result.err, webhook.called, heartbeat.called) == (0, "", False, False)


def test_a_failed_run_posts_and_does_not_beat(triage, ends_with, webhook, heartbeat):
    """The room hears of it at once, and the monitor when the beat stays away."""
    ends_with(ServerError("cannot read private_payroll"))

    assert (triage("run").status, heartbeat.called) == (1, False)
    assert "The run failed" in posted(webhook)
    assert "payroll" not in posted(webhook)


def test_a_partial_run_says_so_and_does_not_beat(triage, ends_with, webhook, heartbeat):
    """Its report is printed, and what it missed is logged."""
    ends_with(
        a_report(plan=Desk().run(a_finding(), gaps=("a DAG could not be read",)), written=True)
    )
    result = triage("run")

    assert (result.status, heartbeat.called) == (1, False)
    assert "ingest.load" in result.out
    assert result.err.endswith("error: a DAG could not be read\n")
    assert "Partial view" in posted(webhook)


@pytest.mark.parametrize(
    "fault",
    [
        httpx.Response(503),
        httpx.Response(404, text=WEBHOOK),
        httpx.Response(302, headers={"location": WEBHOOK}),
        httpx.ReadTimeout(WEBHOOK),
        httpx.ConnectError(f"cannot resolve {WEBHOOK} or S3CRET-ping.example.com"),
        httpx.InvalidURL(WEBHOOK),
    ],
    ids=["503", "404", "redirect", "timeout", "unreachable", "unforeseen"],
)
def test_a_failing_hook_only_warns(triage, webhook, heartbeat, fault):
    """The post is not repeated, the heartbeat is still tried, and neither URL shows."""

    def answer(request):
        if isinstance(fault, Exception):
            raise fault
        return fault

    webhook.mock(side_effect=answer)
    heartbeat.mock(side_effect=answer)
    result = triage("run")

    assert (result.status, webhook.call_count, result.err.count("warning: ")) == (0, 1, 2)
    assert "s3cret" not in (result.out + result.err).lower()


def test_a_heartbeat_is_tried_again(triage, heartbeat):
    """A second one does no harm, and a missing one wakes somebody."""
    heartbeat.mock(side_effect=[httpx.Response(503), httpx.Response(200)])

    assert "warning" not in triage("run").err
    assert heartbeat.call_count == 2


def test_json_logs_have_each_write_and_a_closing_line(logged):
    """A log search needs no other source to follow the job."""
    write, closing = logged("run")

    assert write.items() >= {"level": "info", "event": "write", "action": "file", "bug": 1}.items()
    assert closing.items() >= {"event": "finished", "exit_status": 0, "complete": True}.items()
    assert closing["totals"].items() >= {"findings": 1, "new": 1, "writes": 1}.items()


def test_json_logs_close_even_when_the_settings_are_wrong(logged):
    """The error comes first."""
    error, closing = logged("run", yaml="lookbak: 1d")

    assert "lookbak" in error["message"]
    assert closing.items() >= {"level": "error", "event": "finished", "exit_status": 2}.items()


def test_json_logs_hold_warnings_and_crashes_too(logged, monkeypatch, webhook, heartbeat):
    """Nothing reaches standard error in another form, and a crash is a failed run."""

    def crash(*_, **__):
        warnings.showwarning("a library's warning", UserWarning, "library.py", 1)
        logging.Logger("library").warning("its log")
        raise KeyError("oops")

    monkeypatch.setattr(job, "do_job", crash)
    lines = logged("run")

    assert [line["level"] for line in lines] == ["warning", "warning", "error", "error"]
    assert re.search(r"(?s)in crash.*\nKeyError\n$", lines[2]["traceback"])
    assert (lines[-1]["exit_status"], heartbeat.called) == (1, False)
    assert "The run failed" in posted(webhook)


def test_a_faulty_report_template_does_not_hide_what_was_written(triage, tmp_path, webhook):
    """The log and the digest still have the bug."""
    (tmp_path / "report.txt.j2").write_text("{{ misspelt }}")
    result = triage("run", "--format", "text", yaml="templates: .")

    assert result.status == 2
    assert "filed bug 1" in result.err
    assert "bug 1>" in posted(webhook)


@pytest.mark.parametrize(
    ("options", "start"),
    [
        (["-o", "out.html"], "<!DOCTYPE html>"),
        (["-o", "out.md"], "# 1 problem"),
        (["-o", "out.json"], "{"),
        (["-o", "out.html", "--format", "text"], "Airflow 3"),
    ],
)
def test_the_output_files_name_chooses_the_form(triage, tmp_path, options, start):
    """Unless --format does. Nothing goes to the screen."""
    assert triage("report", *options).out == ""
    assert (tmp_path / options[1]).read_text().startswith(start)


def test_an_unwritable_output_is_refused_before_any_work(triage):
    """Or a run's only report would be lost."""
    result = triage("run", "--output", "no/such/folder.txt")

    assert (result.status, job.do_job.called) == (2, False)
    assert "--output" in result.err
