"""One Bugzilla's accounts, products and bugs, and how they are looked up."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

from sandbox.bugzilla.errors import Code, Refusal
from sandbox.bugzilla.flavours import TRAITS, Flavour
from sandbox.bugzilla.model import Bug, Product, User


class Site:
    def __init__(self, flavour: Flavour, clock: Callable[[], datetime]) -> None:
        self.flavour = flavour
        self.is_bmo = flavour == "bmo"
        self.traits = TRAITS[flavour]
        self.clock = clock
        self.search_lag = timedelta(0)
        self.max_search_results = 10_000
        # A stock site may turn this on: a member of any one of a bug's groups then sees it.
        self.or_groups = not self.is_bmo
        self.users: dict[str, User] = {}
        self.products: dict[str, Product] = {}
        self.bugs: dict[int, Bug] = {}
        self.next_bug_id = 1
        self.next_comment_id = 1
        self.next_flag_id = 1
        self.saves = 0
        self._populate()

    def now(self) -> datetime:
        return self.clock().astimezone(UTC).replace(microsecond=0)

    def add_user(self, email: str, groups: Iterable[str] = (), disabled: bool = False) -> User:
        """Add or replace an account. Its API key is `key-` and what comes before the `@`."""
        user = self.users[email.lower()] = User(
            id=max((user.id for user in self.users.values()), default=0) + 1,
            email=email,
            created=self.now(),
            groups=list(groups),
            disabled=disabled,
        )
        return user

    def add_product(
        self,
        name: str,
        components: Iterable[str],
        *,
        inactive_components: Iterable[str] = (),
        versions: Iterable[str] = ("unspecified",),
        groups: Iterable[str] = ("data-secure", "other-secure"),
        default_groups: Iterable[str] = (),
        default_assignee: str = "nobody@example.com",
    ) -> Product:
        product = self.products[name.lower()] = Product(
            id=len(self.products) + 1,
            name=name,
            components=list(components),
            inactive_components=list(inactive_components),
            versions=list(versions),
            groups=list(groups),
            default_groups=list(default_groups),
            default_assignee=default_assignee,
        )
        return product

    def user(self, email: object, otherwise: Code = Code.NO_SUCH_OBJECT) -> User:
        if user := self.users.get(str(email).strip().lower()):
            return user
        raise Refusal(otherwise, f"There is no user named '{email}'.")

    def product(self, name: object) -> Product:
        if product := self.products.get(str(name).strip().lower()):
            return product
        raise Refusal(Code.NO_SUCH_PRODUCT, f"You cannot enter bugs in the product '{name}'.")

    def holder_of(self, alias: str) -> Bug | None:
        wanted = alias.lower()
        for bug in self.bugs.values():
            for held in bug.aliases:
                if held.lower() == wanted:
                    return bug
        return None

    def bug(self, name: object, user: User | None, *, from_replica: bool = False) -> Bug:
        """Return the bug with this id or alias, if the user may see it."""
        text = str(name).strip()
        bug = self.bugs.get(int(text)) if text.isdecimal() else self.holder_of(text)
        if bug and from_replica and self.search_lag:
            bug = bug.as_of(self.now() - self.search_lag)
        if bug is None and text.isdecimal():
            raise Refusal(Code.NO_SUCH_BUG, f"Bug #{text} does not exist.")
        if bug is None:
            raise Refusal(Code.NO_SUCH_ALIAS, f"'{text}' is neither a bug number nor an alias.")
        if not self.can_see(user, bug):
            raise Refusal(Code.HIDDEN_BUG, f"You are not authorized to access bug #{bug.id}.")
        return bug

    def can_see(self, user: User | None, bug: Bug) -> bool:
        if not bug.groups:
            return True
        quantifier = any if self.or_groups else all
        return user is not None and (
            quantifier(group in user.groups for group in bug.groups)
            or user.email == bug.assigned_to
            or (bug.is_creator_accessible and user.email == bug.creator)
            or (bug.is_cc_accessible and user.email in bug.cc)
        )

    def replica(self) -> list[Bug]:
        """Return every bug as a search sees it."""
        if not self.search_lag:
            return list(self.bugs.values())
        moment = self.now() - self.search_lag
        return [old for bug in self.bugs.values() if (old := bug.as_of(moment))]

    def save(self, draft: Bug) -> None:
        """Store a new or edited bug. An edited one keeps its identity, since tests hold it."""
        draft.last_change_time = self.now()
        self.saves += 1
        if stored := self.bugs.get(draft.id):
            draft.previous = stored.draft()
            vars(stored).update(vars(draft))
        else:
            self.bugs[draft.id] = draft
            self.next_bug_id = draft.id + 1

    def _populate(self) -> None:
        editor = ["editbugs", "canconfirm", "data-secure"]
        self.add_user("admin@example.com", [*editor, "other-secure", "insiders", "unrelated"])
        if self.is_bmo:
            self.add_user("automation@bmo.tld")
        self.add_user("bot@example.com", ["bz_canusewhines", *editor, "unrelated"])
        self.add_user("weakbot@example.com")
        self.add_user("human@example.com", ["bz_canusewhines", *editor, "other-secure", "insiders"])
        for name in ("owner", "nobody", "disabled", "noneedinfo", "ada", "bo", "cy", "di"):
            user = self.add_user(f"{name}@example.com", disabled=name == "disabled")
            user.refuses_needinfo = name == "noneedinfo"
        self.add_product("TestProduct", ["TestComponent"], groups=())
        self.add_product("Data Platform and Tools", ["General"], inactive_components=["Retired"])
        self.add_product(
            "Secure By Default",
            ["General"],
            inactive_components=["Retired"],
            groups=["data-secure"],
            default_groups=["data-secure"],
        )
