"""What whoever runs the bot should hear of its bugs. No warning names a DAG."""

from collections.abc import Iterator

from triage.filing.decisions import Context
from triage.filing.exposed import left_to_people
from triage.filing.known import KnownBug
from triage.filing.record import parse_record
from triage.model import Message


def warnings_of(context: Context) -> Iterator[Message]:
    known, group = context.known, context.confidential_group
    bugs = sorted(known.bugs.values(), key=lambda bug: bug.id)
    open_bugs = [bug for bug in bugs if bug.bug.is_open]
    if lifted := [bug.id for bug in bugs if _is_laid_open(bug, context)]:
        yield Message("filing.restriction_lifted", bugs=lifted, group=group)
    if shared := left_to_people(context):
        yield Message("filing.now_confidential", bugs=shared, group=group)
    if elsewhere := [bug.id for bug in open_bugs if bug.is_a_namesakes]:
        yield Message("filing.other_address", bugs=elsewhere)
    if renamed := [bug for bug in open_bugs if _has_an_earlier_name(bug)]:
        name = renamed[0].all_records[0][1].airflow
        yield Message("filing.other_name", bugs=[bug.id for bug in renamed], name=name)
    if others := [bug for bug in open_bugs if _is_another_accounts(bug)]:
        account = others[0].bug.creator
        yield Message("filing.other_account", bugs=[bug.id for bug in others], account=account)
    if known.hidden_aliases:
        yield Message("filing.hidden_bugs", aliases=sorted(known.hidden_aliases))


def _is_laid_open(known: KnownBug, context: Context) -> bool:
    group = context.confidential_group
    return bool(group and known.was_taken_out_of(group)) and context.is_confidential(known)


def _has_an_earlier_name(known: KnownBug) -> bool:
    records = [record for _, record in known.all_records]
    if not records or any(record.airflow == known.airflow for record in records):
        return False
    return bool(known.address.is_in(records, [known.bug.description]))


def _is_another_accounts(known: KnownBug) -> bool:
    record = None if known.all_records else parse_record(known.bug.description)
    return record is not None and record.airflow == known.airflow
