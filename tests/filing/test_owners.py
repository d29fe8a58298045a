"""Who hears of a bug, and where it goes."""

import pytest

from tests.builders import DAY, a_blocked, a_finding
from tests.filing.desk import Desk, settings_with
from triage.filing import account_for
from triage.model import Policy

ADA, BO, NOBODY = "ada@example.com", "bo@example.com", "nobody@example.com"


@pytest.mark.parametrize(
    ("owner", "accounts"),
    [
        ("Ada@Example.com", [ADA]),
        ("Mozilla/Data", [BO, ADA]),
        (f"airflow, @ada, {BO}, {ADA}", [ADA, BO]),
        (f"Ada Lovelace <{ADA}>; {BO}", [ADA, BO]),
        ("@bo", []),
        ("", []),
    ],
)
def test_owners_become_accounts(owner, accounts):
    """By the map, in any letter case, or as they are if they are addresses."""
    settings = settings_with(owners={"mozilla/data": f"{BO}, {ADA}", "@ada": ADA})
    assert account_for(owner, settings) == accounts


@pytest.mark.parametrize(
    ("flavour", "notify", "assignee", "asked"),
    [
        ("bmo", "assign", ADA, []),
        ("bmo", "cc", NOBODY, []),
        ("bmo", "needinfo", NOBODY, [ADA]),
        ("stock52", "needinfo", NOBODY, []),
    ],
)
def test_the_owner_hears_as_the_site_chooses(flavour, notify, assignee, asked):
    """Every owner gets a CC, and owners of blocked tasks get nothing."""
    desk = Desk(flavour, bugzilla={"notify": notify})
    desk.run(a_finding(owner=f"{ADA},{BO}", blocks=(a_blocked(owner="cy@example.com"),)))
    bug = desk.bugs[1]
    assert (bug.assigned_to, sorted(bug.cc)) == (assignee, [ADA, BO])
    assert [flag.requestee for flag in bug.flags] == asked


@pytest.mark.parametrize("owner", ["ghost@example.com", "disabled@example.com", "airflow"])
def test_an_owner_with_no_usable_account_does_not_lose_the_bug(desk, owner):
    """It goes to the component's default assignee, and says why."""
    assert desk.actions(a_finding(owner=owner)) == ["file"]
    assert (desk.bugs[1].assigned_to, desk.bugs[1].cc) == (NOBODY, [])
    assert "No active Bugzilla account" in desk.said(1)[0]


def test_a_refused_needinfo_becomes_a_cc():
    """Bugzilla would refuse the whole bug."""
    desk = Desk(bugzilla={"notify": "needinfo"})
    assert desk.actions(a_finding(owner="noneedinfo@example.com")) == ["file"]
    assert desk.bugs[1].cc == ["noneedinfo@example.com"]


def test_an_account_that_goes_after_the_plan_does_not_lose_the_bug(any_desk):
    """The bug is filed without it."""
    plan = any_desk.plan(a_finding())
    del any_desk.site.users[ADA]
    assert any_desk.apply(plan).decisions[0].bug.assignee == NOBODY


def test_a_bot_without_editbugs_still_reaches_the_owner():
    """Bugzilla drops the assignment in silence, and keeps the CC."""
    desk = Desk(bugzilla={"login": "weakbot@example.com", "api_key": "key-weakbot"})
    assert desk.run(a_finding()).decisions[0].bug.assignee == NOBODY
    assert desk.bugs[1].cc == [ADA]


def test_rules_route_the_bug(any_desk):
    """The product's default groups stay, and the bug is found there again."""
    assert any_desk.actions(a_finding(policy=Policy(product="Secure By Default"))) == ["file"]
    bug = any_desk.bugs[1]
    assert (bug.product, bug.groups) == ("Secure By Default", ["data-secure"])


@pytest.mark.parametrize(
    ("flavour", "chosen", "severities"),
    [
        ("bmo", {}, ["S2", "S3", "S4", "normal"]),
        ("stock52", {}, ["major", "normal", "minor", "normal"]),
        ("stock52", {1: "blocker"}, ["blocker", "normal", "minor", "normal"]),
    ],
)
def test_severity_follows_the_tier(flavour, chosen, severities):
    """On the scale that the server has."""
    desk = Desk(flavour, bugzilla={"severities": chosen})
    desk.run(*(a_finding(f"dag_{n}.task", policy=Policy(tier=n)) for n in (1, 2, 3, None)))
    assert [bug.severity for bug in desk.bugs.values()] == severities


def test_other_owners_are_told_too(desk):
    desk.run(a_finding(owner="mozilla/data", also_tell=(BO, ADA)))
    assert (desk.bugs[1].assigned_to, sorted(desk.bugs[1].cc)) == (BO, [ADA, BO])


def test_a_rule_assigns_whatever_the_site_usually_does():
    """The owner is still on CC."""
    desk = Desk(bugzilla={"notify": "cc"})
    desk.run(a_finding(policy=Policy(assign=BO)))
    assert (desk.bugs[1].assigned_to, sorted(desk.bugs[1].cc)) == (BO, [ADA, BO])


def test_an_owner_who_is_mapped_later_is_added_to_the_open_bug(any_desk):
    """If they leave it, they are not put back."""
    finding = a_finding(owner="mozilla/data")
    any_desk.run(finding)
    any_desk.configure(owners={"mozilla/data": BO})
    assert any_desk.actions(finding) == ["comment"]
    assert any_desk.bugs[1].cc == [BO]
    any_desk.person_edits(1, cc={"remove": [BO]})
    any_desk.wait(10 * DAY)
    assert any_desk.actions(finding) == ["none"]


def test_an_owner_whom_bugzilla_drops_in_silence_is_added_once_more(desk):
    finding = a_finding(owner=f"{ADA}, {BO}")
    for _ in range(10):
        desk.run(finding)
        desk.bugs[1].cc.clear()
        desk.bugs[1].history.clear()
        desk.wait(DAY)
    assert len(desk.said(1)) == 2


def test_a_public_owner_never_joins_a_confidential_bug(desk):
    """Not even when a person marks their bug as its duplicate."""
    secret = a_finding("private_pay.calc", owner=BO, policy=Policy(confidential=True))
    desk.run(secret, a_finding())
    desk.person_resolves(2, "DUPLICATE", dupe_of=1)
    assert desk.actions(secret, a_finding()) == ["none", "none"]
    assert ADA not in desk.bugs[1].cc
