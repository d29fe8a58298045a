"""What Airflow's DAG bundles tell of import errors that an account may not read.

Since 3.4, the error of a file that has never imported is left out of the list, and of its total,
unless the account may read "All Import Errors". Each bundle still counts all of its errors.
"""

from operator import itemgetter

from triage.airflow.client import Airflow
from triage.errors import LoginError, ServerError


def count_hidden_import_errors(airflow: Airflow) -> int | None:
    """Return how many are hidden from this account, or None if it may not find out."""
    if airflow.release < (3, 4):
        return 0
    try:
        bundles = airflow.get_all(
            "/dagBundles", "dag_bundles", itemgetter("name", "import_error_count"), itemgetter(0)
        )
        if not (total := sum(count or 0 for _, count in bundles)):
            return 0
        shown = airflow.get("/importErrors", lambda body: int(body["total_entries"]), limit=1)
    except LoginError:
        raise
    except ServerError as error:
        return 0 if error.status == 404 else None  # The route came in with the hiding.
    return max(0, int(total) - shown)
