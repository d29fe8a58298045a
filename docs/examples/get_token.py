"""Print an OAuth client-credentials token, for `airflow.token_command`.

Usage: python get_token.py TOKEN_URL CLIENT_ID SECRET_FILE [NAME=VALUE ...]
It needs only what the triage image has. NAME=VALUE adds a field, such as scope or audience.
"""

import sys
from pathlib import Path

import httpx

url, client_id, secret_file, *fields = sys.argv[1:]
form = {
    "grant_type": "client_credentials",
    "client_id": client_id,
    "client_secret": Path(secret_file).read_text().strip(),
    **dict(field.split("=", 1) for field in fields),
}
print(httpx.post(url, data=form, timeout=30).raise_for_status().json()["access_token"])
