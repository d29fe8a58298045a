import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triage.redaction import redact

SECRET = "FAKEs3cret77"


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://etl:@@@db.example:5432/sales",
        "redis://:@@@cache.example/0",
        "amqp://etl:p@ss-@@@mq.example",
        "mysql://etl:a/b#@@@db.example/sales",
        "https://@@@@@git.example/repo.git",
        "jdbc:oracle:thin:etl/@@@db.example:1521/sales",
        "dsn=etl/@@@db.example:1521/sales",
        "sqlplus -s etl/@@@SALES",
        "etl:@@@tcp(db.example:3306)/sales",
        "invalid literal for int() with base 10: '@@@db.example'",
        "Port could not be cast to integer value as '@@'",
        "nonnumeric port: '@@@proxy.example'",
        'could not translate host name "@@@db.example" to address',
        "failed to resolve '@@@db.example'",
        'invalid dsn: missing "=" after "@@" in connection info string',
        "snowsql -a acme -u etl -P @@",
        "['cypher-shell', '-u', 'ada@example.com', '-p', '@@']",
        "vsql -U etl -w @@",
        "db2 connect to sales user etl using @@",
        "rclone config create drop sftp user etl pass @@",
        "isql -v sales etl @@",
        "kubectl create secret generic db --from-literal=main=@@",
        "echo etl:@@ | chpasswd",
        "keytool -importkeystore -srcstorepass @@",
        "curl -U proxy:@@ http://example.com",
        "impala-shell --ldap_password_cmd='echo -n @@'",
        "'@@!' is too short",
        "return character(s) in header value: '@@\\n'",
        "Invalid header value b'@@\\r'",
        "Illegal header value b'@@ '",
        "url: https://hc-ping.com/@@",
        "url: https://uptime.example/api/v1/heartbeat/@@",
        "url: https://nosnch.in/@@",
        "openssl pkcs12 -in a.p12 -passin pass:@@",
        "openssl enc -d -k @@ -in a",
        "mc alias set s3 https://minio.example:9000 etl @@",
        "['mc', 'config', 'host', 'add', 's3', 'https://minio.example', 'etl', '@@']",
        "htpasswd -bc users etl @@",
        "rabbitmqctl add_user etl @@",
        "aws configure set aws_secret_access_key @@",
        "[SQL: INSERT INTO users (name, password) VALUES (%s, %s)]\n[parameters: ('etl', '@@')]",
        "INSERT INTO users (name, api_key, city) VALUES ('etl', '@@', 'Oslo')",
        "db_password\n  Input should be longer [type=too_short, input_value='@@', input_type=str]",
        "Field required [type=missing, input_value={'a': 'x...@@'}, input_type=dict]",
        "env DB_PASSWORD=Sommer&@@ rejected",
        "env DB_PASSWORD=Sommer;@@ rejected",
        "Authorization: Bearer @@",
        "Authorization: @@",
        "authorization: AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders=host, Signature=@@",
        "{'Authorization': 'Basic @@', 'Accept': '*/*'}",
        "headers=[(b'authorization', b'Token @@')]",
        "Cookie: theme=dark; session=@@",
        "X-Api-Key: @@",
        "PRIVATE-TOKEN: @@",
        "host=db user=etl password=@@ dbname=sales",
        "DRIVER={ODBC Driver 18};UID=etl;PWD={a;@@};Encrypt=yes",
        "AccountName=lake;AccountKey=@@==;EndpointSuffix=core.example",
        "export DB_PASS=@@",
        "PGPASSWORD='two words @@' psql",
        "STRIPE_KEY=@@@@",
        "password: @@",
        "password: @@ was rejected",
        "  client_secret: '@@'",
        '{"refresh_token":"@@"}',
        '{"password": "with \\" quote @@"}',
        json.dumps(json.dumps({"apiKey": "@@"})),
        "Connection(login='etl', password='@@')",
        "os.environ['API_TOKEN'] = '@@'",
        "[{'name': 'DB_PASSWORD',\n   'value': '@@'}]",
        '{"name":"API_KEY","value":"@@"}',
        "- name: SIGNING_SECRET\n  value: @@",
        "requests.get(url, auth=('etl', '@@'))",
        "conf.set('fs.s3a.secret.key', '@@')",
        "--conf fs.azure.account.key.lake.dfs.core.example=@@",
        "<password>@@</password>",
        "load --password @@ --verbose",
        "['load', '--api-key', '@@']",
        "mysqldump -u etl -p@@ sales",
        "sshpass -p @@ ssh host",
        "docker login -u etl -p @@ registry.example",
        "sqlcmd -S db -U etl -P @@",
        "curl -u etl:@@ https://api.example",
        "CREATE USER etl IDENTIFIED BY '@@'",
        "ALTER ROLE etl WITH PASSWORD '@@'",
        "https://blob.example/a?sv=2024&sig=@@%3D&se=2026",
        "https://maps.example/geocode?key=@@",
        "https://hooks.slack.com/services/T01/B02/@@@@",
        "Max retries exceeded with url: /services/T0AAAAAA1/B0BBBBBB2/@@@@ (Caused by",
        "https://chat.example/api/webhooks/123/@@@@",
        "https://api.telegram.org/bot123456789:@@@@@@/sendMessage",
        "Incorrect API key provided: @@.",
        "token '@@' has expired",
        "client secret @@ expired",
        "{'routing_key': '@@'}",
        "ftp.login('etl', '@@')",
        "etl:@@@db.example:5432 refused",
        "db.example:5432:sales:etl:@@",
        "ldapsearch -D cn=etl -w @@",
        "smbclient //files/drop -U etl%@@",
        "echo '@@' | sudo -S ls",
        "password%22%3A%22@@%22",
        "contraseña=@@",
        "using ghp_@@@@",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.@@",
        "-----BEGIN RSA PRIVATE KEY-----\n@@\n-----END RSA PRIVATE KEY-----",
        '"-----BEGIN PRIVATE KEY-----\\n@@@@',
        "pass\x1b[0mword=@@",
        "pass\u200bword=@@",
    ],
)
def test_a_secret_is_masked(text):
    """Whatever way a program writes a secret, it is gone and the lines stay."""
    text = text.replace("@@", SECRET)

    assert SECRET not in redact(text)
    assert redact(text).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "token",
    [
        "SK" + "0a" * 16,
        "SG." + "FAKE1" * 4 + "aa." + "a" * 43,
        "q7Lm2Xw9Pd4Rt8Zc1Vb6Nh3K",
        "q7Lm2Xw9Pd4Rt8Zc",
    ],
)
def test_a_token_with_no_label_is_masked(token):
    """Vendors' formats and random-looking words need no name beside them."""
    assert redact(f"sent {token} upstream") == "sent *** upstream"


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'token'",
        'API_KEY = os.environ["TIDES_KEY"]',
        "token = fetch_token()",
        "KeyError: 'password'",
        "moz-fx-data-shared-prod.telemetry_derived.clients_daily_v6$20260309",
        "scheduled__2026-03-09T02:00:00+00:00 manual__2026-03-09T02:00:00.123456+00:00",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "request 01b8a2c1-0002-11aa-0000-4d2100a1b2c3",
        "/opt/airflow/logs/dag_id=Sales2026/run_id=x/task_id=S3ToRedshiftV2Operator/attempt=1.log",
        "gs://Lake/Exports/2026/Q1/Region7/Part-00042/File_A1.parquet",
        "GCSToBigQueryV2OperatorWithRetry3 S3ToS3CopyV2Job Fx2026Q1ReportV2",
        "Access denied for user 'reader'@'192.0.2.61' (using password: YES)",
        'InvalidPassword: password authentication failed for user "etl"',
        "could not fetch token: connection refused",
        "max_tokens=512 token_count=7 secret_name=prod/db primary_key=id partition_key='day'",
        "Done. PASS=12 WARN=0 ERROR=1",
        "Test failed. Pass value:1000",
        "password=None, token='', api_key={{ var.value.key }}, secret=$SECRET",
        "PWD=/opt/airflow",
        "sftp://etl@files.example:22 etl:3@sha256:9fceb02d",
        "Duplicate key 'Orders-2026-03-09' in registry.example/etl@sha256:9fceb02d",
        "https://example.com:8443/users/ada@example.com",
        "abfss://raw@lake.dfs.core.example/a",
        "mkdir -p /tmp/out && docker run -u 1000:1000 -p 80:80 image",
        "If the password is wrong, ask ada@example.com. Basic troubleshooting is in the wiki.",
        "Räume auf: 表が見つかりません\tdone\n",
        "psql -U etl -p 5432",
        "docker run -u 1000 -p 8080:80 etl",
        "python -u load.py -p prod",
        "failed to log in user etl using kerberos",
        "Unable to parse range: Sheet1!A2",
        "cannot resolve userId#12L in Loader$Stage1",
    ],
)
def test_ordinary_text_is_left_alone(text):
    """Names, ids, paths and prose about secrets are what a reader needs."""
    assert redact(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "https://api.telegram.org/bot110201543:@@/sendMessage",
        "https://rates.example/v6/@@/latest",
        "{'routing_key': '@@'}",
        "insertKey=@@",
    ],
)
def test_a_long_key_in_hexadecimal_is_masked_where_keys_stand(text):
    assert redact(text.replace("@@", "0123456789abcdef" * 2)) == text.replace("@@", "***")


def test_what_surrounds_a_secret_stays():
    """The user and host still say which connection failed."""
    assert redact("postgres://etl:hunter2@db/sales?password=x&ssl=1") == (
        "postgres://etl:***@db/sales?password=***&ssl=1"
    )


def test_characters_that_mislead_a_terminal_are_dropped():
    """Colours, titles, reversed text and lone surrogates never reach a reader."""
    assert redact("\x1b[31ma\x1b[0m\x1b]0;title\x07\u202eb\x00\ud800\r\n\tc") == "ab\n\tc"


@settings(max_examples=50, deadline=None)
@given(st.lists(st.sampled_from([*"\n \"'\\:=@\x1b", "password", "://", "Bearer", "a1"])))
def test_any_text_keeps_its_lines(parts):
    """Excerpts are picked from redacted text by line number."""
    text = "".join(parts)

    assert redact(text).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "Running command: vault login -no-print s.tulip7garden",
        "{'value': 's.tulip7garden', 'name': 'DB_PASSWORD'}",
        '[{"value": "s.tulip7garden", "name": "API_KEY"}]',
        "- value: s.tulip7garden\n  name: SLACK_TOKEN",
    ],
)
def test_a_secret_with_no_name_before_it_is_masked(text):
    assert redact(text) == text.replace("s.tulip7garden", "***")


def test_a_value_is_not_masked_for_the_name_of_the_next_variable():
    text = "[{'name': 'REGION', 'value': 'emea'}, {'name': 'DB_PASSWORD', 'value': None}]"

    assert redact(text) == text
