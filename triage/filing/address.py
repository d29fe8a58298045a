"""Tells apart two Airflows that both have the default `airflow.name`, by their addresses.

Staging usually has production's DAG ids, and its green runs say nothing of production's.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from triage.airflow.links import base_url
from triage.filing.mentions import LINK
from triage.filing.record import Record, digest
from triage.settings import Settings


@dataclass(frozen=True)
class Address:
    roots: tuple[str, ...] = ()  # Without their scheme. The one that links use comes first.
    is_the_identity: bool = False  # A name that somebody has set follows Airflow to any address.

    @classmethod
    def of(cls, settings: Settings) -> "Address":
        site = settings.airflow
        roots = (_without_scheme(base_url(url)) for url in (site.public_url, site.url) if url)
        return cls(tuple(dict.fromkeys(roots)), "name" not in site.model_fields_set)

    @cached_property
    def digests(self) -> tuple[str, ...]:
        """Return it as records hold it, since a host's name may be private."""
        return tuple(digest(root)[:8] for root in self.roots)

    def is_in(self, records: Sequence[Record], texts: Iterable[str]) -> bool | None:
        """Say whether a bug's comments were written for this address, or None if none shows it."""
        if not self.roots:
            return None
        if recorded := [record.address for record in records if record.address]:
            return any(map(self._matches, recorded))
        # The first release recorded no address, but it linked to Airflow's pages.
        links = [_without_scheme(link) for text in texts for link in LINK.findall(text)]
        pages = {link.partition("/dags/")[0].removesuffix("/home").rstrip("/") for link in links}
        if not pages.isdisjoint(self.roots):
            return True
        return False if any("/dags/" in link or link.endswith("/home") for link in links) else None

    def _matches(self, recorded: tuple[str, ...]) -> bool:
        # A site may add `public_url` later, and a reader may know only the public address.
        return set(recorded) <= set(self.digests) or self.digests == recorded[:1]


def _without_scheme(url: str) -> str:
    return url.partition("://")[2].lower()
