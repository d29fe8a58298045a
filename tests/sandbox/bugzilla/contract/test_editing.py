import pytest


@pytest.fixture
def reopened(bugzilla):
    return "REOPENED" if bugzilla.is_bmo else "CONFIRMED"


def test_a_repeated_comment_is_posted_again(bot):
    """Line ends become LF and trailing space goes, but nothing is deduplicated."""
    bug = bot.file()

    bot.comment(bug, " one\r\ntwo \n")
    bot.update(bug, comment={"body": " one\r\ntwo \n"})

    assert bot.comments(bug) == {0: "The description.", 1: " one\ntwo", 2: " one\ntwo"}


def test_a_private_comment_leaves_a_gap(bot, human):
    """Only insiders may write or read one."""
    bug = bot.file()
    human.comment(bug, "Private.", is_private=True)
    human.comment(bug, "Public.")

    assert bot.comments(bug) == {0: "The description.", 2: "Public."}
    assert bot.comment(bug, "Private too.", is_private=True) == "error 113"


def test_a_refused_update_changes_nothing(bot):
    """Neither its valid fields nor its comment are kept."""
    bug = bot.file()

    result = bot.resolve(bug, comment={"body": "Done."}, cc={"add": ["ghost@example.com"]})

    assert result == "error 51"
    assert bot.get(bug)["is_open"]
    assert list(bot.comments(bug)) == [0]


def test_resolving_and_reopening_enter_the_history(bot, human, reopened):
    """Reopening clears the resolution. Stock lists edits of the same second in any order."""
    bug = bot.file()
    human.resolve(bug)

    changes = bot.update(bug, status=reopened)

    assert changes["resolution"] == {"removed": "FIXED", "added": ""}
    assert {
        (edit["who"], change["added"])
        for edit in bot.send("GET", f"/bug/{bug}/history")["bugs"][0]["history"]
        for change in edit["changes"]
        if change["field_name"] == "resolution"
    } == {(human.email, "FIXED"), (bot.email, "")}


def test_the_workflow_is_published_and_enforced(bot, reopened):
    """A status must follow from the last, and a resolution goes with a closed one."""
    statuses = bot.send("GET", "/field/bug", names="bug_status")["fields"][0]["values"]
    (resolved,) = (status for status in statuses if status["name"] == "RESOLVED")
    bug = bot.file()

    assert {to["name"] for to in resolved["can_change_to"]} == {"UNCONFIRMED", reopened, "VERIFIED"}
    assert bot.update(bug, status="VERIFIED", resolution="FIXED") == "error 123"
    assert bot.update(bug, status="RESOLVED") == "error 121"
    assert bot.update(bug, resolution="FIXED") == "error 122"


def test_resolving_overwrites_a_duplicate_and_says_so(bot, human):
    """There is no mid-air check, but the reply has enough to put the edit back."""
    original, bug = human.file(), bot.file()
    human.update(bug, dupe_of=original)

    changes = bot.resolve(bug, "WORKSFORME")
    bot.update(bug, **{field: change["removed"] for field, change in changes.items()})

    assert changes == {
        "resolution": {"removed": "DUPLICATE", "added": "WORKSFORME"},
        "dupe_of": {"removed": str(original), "added": ""},
    }
    assert bot.get(bug)["dupe_of"] == original


def test_a_duplicate_is_announced_on_both_bugs(bot, human):
    """Its reporter joins the original's CC, and duplicates cannot form a loop."""
    original, bug = human.file(), bot.file()

    human.update(bug, dupe_of=original, comment={"body": "Known."})

    assert bot.comments(bug)[1].startswith("Known.\n\n*** This bug has been marked as a duplicate")
    assert bot.comments(original)[1].startswith(f"*** Bug {bug} has been marked")
    assert bot.get(original)["cc"] == [bot.email]
    assert human.update(original, dupe_of=bug) == "error 118"


def test_clearing_an_alias_frees_it(bot, mark):
    """It can go in the same update that resolves the bug."""
    bot.resolve(bot.file(alias=mark), alias="")

    successor = bot.file(alias=mark)

    assert bot.get(mark)["id"] == successor


def test_a_reporter_sees_a_restricted_bug_until_shut_out(bot, human):
    """The group alone does not hide it from them."""
    bug = bot.file()

    human.update(bug, groups={"add": ["other-secure"]})
    assert bot.get(bug)["groups"] == ["other-secure"]

    human.update(bug, is_creator_accessible=False)
    assert bot.get(bug) == bot.comment(bug, "Hello?") == "error 102"


def test_a_move_drops_groups_that_the_new_product_lacks(bugzilla, human):
    """Stock makes the bug public. BMO falls back on the default security group."""
    bug = human.file(groups=["other-secure"])

    human.update(bug, product="Secure By Default", component="General", version="unspecified")

    assert human.get(bug)["groups"] == (["insiders"] if bugzilla.is_bmo else [])


def test_without_privileges_a_reporter_reopens_only_as_unconfirmed(bugzilla, weakbot, reopened):
    """They may resolve their own bug, though on BMO not as FIXED."""
    bug = weakbot.file()

    assert (weakbot.resolve(bug, "FIXED") == "error 115") == bugzilla.is_bmo
    assert weakbot.resolve(bug, "WORKSFORME")["resolution"]["added"] == "WORKSFORME"
    assert weakbot.update(bug, status=reopened) == "error 123"
    assert weakbot.update(bug, status="UNCONFIRMED")["status"]["added"] == "UNCONFIRMED"


def test_without_privileges_a_stranger_only_comments(bugzilla, human, weakbot):
    """BMO stops even that once the bug is closed."""
    bug = human.file()

    assert weakbot.update(bug, whiteboard="mine") == "error 115"
    assert weakbot.resolve(bug, "WORKSFORME") == "error 123"
    assert "cc" in weakbot.update(bug, cc={"add": ["ada@example.com"]}, comment={"body": "Hello."})
    human.resolve(bug)
    assert (weakbot.comment(bug, "Hello again.") == "error 115") == bugzilla.is_bmo
