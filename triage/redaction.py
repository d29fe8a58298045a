"""Takes secrets, and characters that could mislead a terminal, out of text from Airflow.

Every expression runs on RE2, in linear time. Each rule's secret is its last group that matched.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import re2

from triage.text import Regex, printable

MASK = "***"

# The name must end this way, so that `token_count` and `secret_name` keep their values.
_SECRET_NAME = (
    r"(?:pass(?:word|wd|wort|phrase|code)|pwd|pswd?|secret|token|cred(?:ential)?s?|signature"
    r"|keyfile_dict|basic.auth.user.info|webhook_url"
    r"|kennwort|mot.de.passe|contraseña|senha|has[łl]o|wachtwoord|пароль|パスワード|密码|비밀번호"
    r"|x-(?:session|auth\w*)(?:-id)?"
    r"|(?:api|access|private|account|secret|signing|encryption|license|subscription|fernet"
    r"|master|client|app|auth|session|shared|storage|functions|consumer|write|integration"
    r"|service|admin|developer|hmac)[_. -]?key"
    r"|(?:\b|_)(?:pass|pw|sig|sas|pat|auth|jwt|sessionid))(?:[_-]?(?:value|b64|base64|\d))?"
)
# An open quote runs to the end of the line: the line may have been cut before it closed.
_QUOTED = (
    r"""(?:\\+"(.*?)(?:\\+"|$)|\\+'(.*?)(?:\\+'|$)"""
    r"""|[bu]?"((?:[^"\\\n]|\\.)*)|[bu]?'((?:[^'\\\n]|\\.|'')*))"""
)
_BARE = r"""([^\s"'\\;&,(\[{][^\s"';&]*)"""
_VALUE = rf"(?:{_QUOTED}|{_BARE})"
_QUOTE = r"""\\*["']"""
_KEY_HEADER = r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----"
_GAP = rf"(?:[ \t]+|{_QUOTE},\s*)"  # Arguments may be in a string or in a list.
_WORD = r"""["']?[^\s"']+"""

_NOT_A_SECRET = Regex(
    r"(?i:none|null|nil|true|false|yes|no|bearer|basic|expired|invalid|missing|required|\*+|)"
    r"|\{\{.*|\$\{?[A-Z_]+\}?|%\(\w+\)s|%s|=.*"
    r"|[A-Za-z_][A-Za-z_.]*[(\[]"  # Source code that fetches a secret, such as `os.environ[`.
)
_RANDOM_WORD = Regex(r"[A-Za-z0-9+]{20,}")
_NAMESAKE = Regex(r"PWD=/|PASS=\d{1,5}$")
_SPREADSHEET_CELL = Regex(r"![A-Z]+\d+$")
_YEAR = Regex(r"20\d\d")
_PROSE = Regex(r"[A-Za-z][a-z]*[,.:]? +[\w'\"(\[/.-]+(?:[ ,.)]|$)")


def _has_a_digit(match: Any) -> bool:
    return any(character.isdigit() for character in match.group(match.lastindex))


def _mixes_cases_and_digits(match: Any) -> bool:
    """Tell a secret from a row's or a file's key, which is seldom spelled so unless it is dated."""
    word = match.group(match.lastindex)
    mixed = word not in (word.lower(), word.upper()) and _has_a_digit(match)
    return mixed and not _YEAR.search(word)


def _could_be_a_password(match: Any) -> bool:
    """After a user, a flag may also give a port or a path, and a word may be more prose."""
    word = match.group(match.lastindex)
    is_prose = word.isalpha() and not re2.search(r"-[pPw]\W", match.group())
    return not is_prose and not re2.fullmatch(r"[\d:]+|[-/].*", word)


def _obeys_a_password_policy(match: Any) -> bool:
    """Names hold `$` and `#` too, as in Java and Spark, but not at their end."""
    word = match.group(match.lastindex)
    has_symbol = re2.search(r"[!^]|\d[#$%&*?]$", word) and not _SPREADSHEET_CELL.search(word)
    return bool(has_symbol) and word not in (word.lower(), word.upper()) and _has_a_digit(match)


def _is_not_prose(match: Any) -> bool:
    """`password: hunter2` gives a value; `no token: connection refused` goes on talking."""
    start = match.start(match.lastindex)
    return not _PROSE.match(match.string[start : start + 80].partition("\n")[0])


def _is_not_a_namesake(match: Any) -> bool:
    """Leave alone the shell's PWD, which is a directory, and dbt's PASS, which is a count."""
    return not _NAMESAKE.match(match.group())


def _looks_random(match: Any) -> bool:
    """Keys flip between cases and digits at random; names and hashes do not."""
    word = match.group(match.lastindex)
    classes = ["d" if c.isdigit() else "u" if c.isupper() else "l" for c in word if c.isalnum()]
    # A capital that starts a word is no flip: `S3ToGCSOperator` is a name.
    flips = sum(a != b and (a, b) != ("u", "l") for a, b in pairwise(classes))
    unbroken = max(map(len, word.replace("_", "/").replace("-", "/").split("/")))
    return len(set(classes)) == 3 and flips >= 0.3 * len(classes) and unbroken >= 14


def _looks_random_though_short(match: Any) -> bool:
    """A short word takes more proof: no English in it, and digits among its small letters."""
    word = match.group()
    mixed_in = len(re2.findall(r"[a-z]\d|\d[a-z]", word))
    return mixed_in >= 2 and not re2.search(r"[a-z]{4}", word) and _looks_random(match)


@cache
def _compiled(regex: str) -> Any:
    return re2.compile("(?m)" + regex)


class _Rule(NamedTuple):
    """An expression that finds a secret, and a further test that its match must pass."""

    regex: str
    applies: Callable[[Any], bool] = lambda match: True


_RULES = (
    _Rule(rf"(?s){_KEY_HEADER}(.*?)-----END "),
    _Rule(rf"{_KEY_HEADER}((?:(?:\s|\\+n)*[A-Za-z0-9+/=]{{16,}})+)"),
    # A password in a URI runs up to the last @, because it is often not escaped.
    _Rule(r"""://[^\s:/@"']*:([^\s/"]+|[^\s\d"][^\s"@]*|\d+[^\s\d/"][^\s"@]*)@"""),
    _Rule(r"""https?://([\w-]{12,})@"""),
    _Rule(r"""(?i)(?:jdbc:oracle:\w+:|\b(?:sqlplus|sqlldr|expdp|impdp) [^/\n]*)\w+/([^\s@]+)@"""),
    _Rule(r"""(?:^|[\s"'=])\w+/([^\s/@]+)@(?://)?[\w.-]+(?::\d+)?/\w"""),  # Oracle's Easy Connect.
    _Rule(r"""\b\w+:([^\s:@/][^\s:@]*)@(?:(?:tcp|unix)\(|[\w.-]+:\d{2,5}\b)"""),
    _Rule(r"^[\w.*-]+:\d{4,5}:[\w*-]+:[\w.-]+:(\S+)$"),  # A line of .pgpass.
    _Rule(
        rf"(?i)authorization(?:{_QUOTE})?(?:[ \t]*[:=]|{_QUOTE},)[ \t]*\[?(?:b?{_QUOTE})?"
        r"""(?:bearer|basic|token|apikey|api-key|splunk|bot|ssws|negotiate|key) +([^\s"'\\]+)"""
    ),
    _Rule(rf"(?i)(?:authorization|cookie){_QUOTE}[ \t]*[:=][ \t]*{_QUOTED}"),
    _Rule(r"""(?i)(?:authorization|cookie): +([^\n"']+)""", _is_not_prose),
    _Rule(r"(?i)\b(?:bearer|basic) +([\w.~+/=-]{12,})", _has_a_digit),
    _Rule(
        r"""(?i)https?://(?:hooks\.|[^\s"']*?(?:/hooks?|[/.]webhooks?\w*)[/.])[^\s"'?]*"""
        r"/([\w-]{16,})",
        _has_a_digit,
    ),
    _Rule(r"""(?i)[?&](?:key|(?:access.?)?code|hmac|hash|appid)=([^\s&"']{12,})"""),
    # Pods and container definitions give a variable's name and value as separate fields.
    _Rule(
        rf"(?i)(?:{_SECRET_NAME}|_key)(?:{_QUOTE},|,|\n|\\n)(?:\s|\\n)*"
        rf"(?:{_QUOTE})?val(?:ue)?(?:{_QUOTE})?"
        rf"[:=] *{_VALUE}"
    ),
    _Rule(  # They may give the value first.
        rf"(?i)\bvalue(?:{_QUOTE})?[:=] *{_VALUE}(?:{_QUOTE})?,?(?:\s|\\n)*"
        rf"(?:{_QUOTE})?name(?:{_QUOTE})?[:=] *(?:{_QUOTE})?[\w.-]*(?:{_SECRET_NAME}|_key)\b"
    ),
    _Rule(rf"(?i)(?:\b(?:auth|cred\w*)\W{{1,3}}|BasicAuth|\.login)\([^,()\n]+, *{_QUOTED}"),
    _Rule(
        rf"(?i)(?:\(|\bset\()(?:{_QUOTE})[\w.-]*{_SECRET_NAME}{_QUOTE}, *{_QUOTED}", _has_a_digit
    ),
    _Rule(rf"(?i){_SECRET_NAME}(?:{_QUOTE}\]?)?[ \t]*(?:=>|[:=])[ \t]*{_QUOTED}"),
    _Rule(r"(?i)(?:pwd|password)=\{([^{}\n][^}\n]*)"),
    # Outside a URL or a connection string, & and ; are part of the value.
    _Rule(rf"""(?i)(?:^|[\s"'])[\w.-]*{_SECRET_NAME}=([^\s"'=]*[&;][^\s"'=]+)(?:[\s"']|$)"""),
    _Rule(
        rf"(?i){_SECRET_NAME}(?:=|%3D|%22%3A%22| =>? |\]: |\x{{ff1a}}){_BARE}", _is_not_a_namesake
    ),
    _Rule(rf"(?i){_SECRET_NAME}(?:{_QUOTE})?:[ \t]+{_BARE}", _is_not_prose),
    _Rule(rf"(?i)(?:password|token|api[_-]?key)(?:{_QUOTE})?:{_BARE}", _has_a_digit),
    _Rule(rf"\b[A-Z_]+_KEY=(?:{_QUOTED}|([\w+/=-]{{16,}}))", _has_a_digit),
    _Rule(rf"(?i)\.account\.key\.[\w.]+(?:=|{_QUOTE}[:,] *){_VALUE}"),
    _Rule(rf"(?i)<\w*{_SECRET_NAME}>([^<\n]+)</"),
    _Rule(rf"""(?i)(?:^|[\s"'])--?[\w-]*{_SECRET_NAME}{_GAP}(?:{_QUOTED}|([^\s"'-]\S*))"""),
    _Rule(rf"""\b(?:mysql\w*|mariadb)\b[^\n]*?[ "']-p{_VALUE}"""),
    _Rule(rf"""\b(?:sshpass|login|beeline|mongo\w*)\b[^\n]*?[ "']-p{_GAP}{_VALUE}"""),
    _Rule(rf"""\b(?:sqlcmd|bcp)\b[^\n]*?[ "']-P{_GAP}?{_VALUE}"""),
    _Rule(rf"""(?:\bldap\w+\b[^\n]*? -w|(?:un)?zip\b[^\n]*? -P|-\w*(?:store|key)pass) +{_VALUE}"""),
    # In any command, a password tends to follow its user.
    _Rule(
        rf"""[ "'](?:-[uU]|--user(?:name)?|user){_GAP}["']?[\w@\\-]+(?:\.\w{{3,}})*"""
        rf"""{_GAP}["']?(?:-[pPw]|pass|using){_GAP}{_VALUE}""",
        _could_be_a_password,
    ),
    _Rule(rf"(?i)(?:--from-literal[= ][\w.-]+=|{_SECRET_NAME}[_-]?(?:cmd|command)=){_VALUE}"),
    _Rule(r"""\b(?:smbclient\b[^\n]*?%|7za? [^\n]*? -p|PASS )([^\s"']{6,})""", _has_a_digit),
    _Rule(
        rf"\becho {_VALUE}(?:{_QUOTE})? *\|[^\n|]*(?:password-stdin|sudo -S|kinit|passphrase-fd"
        r"|chpasswd)"
    ),
    _Rule(r"""\bvault login(?: +-\S+)* +([^\s"'=-][^\s"'=]*)(?:[\s"']|$)""", _has_a_digit),
    _Rule(rf"""\bredis-cli\b[^\n]*?[ "']-a{_GAP}{_VALUE}"""),
    _Rule(rf"""[ "'](?:-[uU]|--(?:proxy-)?user){_GAP}["']?[a-zA-Z][\w.@-]*[:,]([^\s"']+)"""),
    _Rule(rf"(?i)(?:\bidentified by|\b(?:with|encrypted|login) password) +{_QUOTED}"),
    _Rule(rf"(?:PASSWORD|SECRET|SECRET_ACCESS_KEY|SESSION_TOKEN|SecureString|-String) +{_QUOTED}"),
    _Rule(
        r"""(?i)\b(?:password|token|api[ _-]?key)(?: is| was| provided:)? """
        r"""["']?([\w+=!@#$%.-]{10,})""",
        _has_a_digit,
    ),
    _Rule(
        r"""(?i)(?:key|secret|token|identified by)(?: is)?[ "':=]{1,5}([\w+=!#$%-]{10,})""",
        _mixes_cases_and_digits,
    ),
    # A parser that takes part of a password for the port, the host or an option quotes it.
    _Rule(
        r"""(?i)(?:int\(\) with base 10|(?:port|host ?(?:name)?|resolve)\b[\w ]{0,40})[:=]? ?"""
        r"""\\?["']([^\s"']+)@[\w.-]"""
    ),
    _Rule(r"""missing \\?"=\\?" after \\?"([^\s"\\]+)"""),
    _Rule(
        r"(?i)(?:port could not be cast to integer value as|(?:invalid"
        rf"|nonnumeric) port:) {_QUOTED}"
    ),
    _Rule(rf"(?i)(?:header value|header part \(|metadata value|invalid header)[: ]*{_QUOTED}"),
    # Whoever knows one of these addresses can use it.
    _Rule(r"(?:/bot|\b)\d{6,12}(?::|%3A)([\w-]{30,})"),
    _Rule(
        r"""(?i)https?://[^\s"']*?(?:\bping\b|heartbeat|cronitor|nosnch|healthcheck|/push\b"""
        r"""|/key\b|/integration\b|/tokens?\b|/trigger\b)[^\s"'?]*?/([\w-]{10,})""",
        _has_a_digit,
    ),
    _Rule(r"(?i)https?://[\w.:-]+/(?:(?:api/)?v\d/)?([0-9a-f]{24,}|[0-9a-f]{8}-[0-9a-f-]{27})\b"),
    _Rule(r"(?i)https?://api[.-][\w.:-]+(?:/[\w.-]+){1,3}?/([0-9a-f]{32})\b"),
    _Rule(rf"(?i)[a-z][_-]?key(?:{_QUOTE})? ?[:=] ?(?:{_QUOTE})?([0-9a-z]{{24,}})\b", _has_a_digit),
    # These commands take a password by its place alone.
    _Rule(r"""[\s"'=]pass:([^\s"']+)"""),
    _Rule(
        rf"\b(?:mc\W+(?:alias\W+set|config\W+host\W+add)(?:{_GAP}{_WORD}){{3}}"
        rf"|mc\W+admin\W+user\W+add(?:{_GAP}{_WORD}){{2}}"
        rf"|htpasswd\W+-\w*b\w*(?:{_GAP}{_WORD}){{2}}|mysqladmin\b.*\bpassword"
        rf"|isql(?:{_GAP}-\w)*(?:{_GAP}\w[^\s\"']*){{2}}"
        rf"|rabbitmqctl\W+(?:add_user|change_password|authenticate_user){_GAP}{_WORD}"
        rf"|openssl\b.*[ ']-[kK]|(?:cqlsh|influx|mosquitto_\w+)\b.*[ ']-[pP]|net use .*/user:\S+)"
        rf"{_GAP}{_VALUE}"
    ),
    _Rule(rf"\bset{_GAP}[\w.:/-]*(?i:{_SECRET_NAME}){_GAP}{_VALUE}", _is_not_prose),
    # A statement or a validation error gives the name in one place and the value in another.
    _Rule(rf"(?i)\[SQL: (?s:.*?){_SECRET_NAME}(?s:.*?)\[parameters: [(\[{{]*([^\n]+)"),
    _Rule(rf"(?i){_SECRET_NAME}\b[^()\n]*\)\s*VALUES ?\(([^\n]*'[^\n]*)"),
    _Rule(rf"(?i)(?:{_SECRET_NAME}|_key|dsn)\s[^\[]{{0,200}}\[type=\w+, input_value={_VALUE}"),
    _Rule(r"\[type=(?:missing|extra_forbidden), input_value=([^\n]*?), input_type"),
    # Vendors' prefixes count at any length, since a token that is cut short is still secret.
    _Rule(
        r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|[sr]k_(?:live|test)_|sk-(?:ant|proj)-"
        r"|ya29\.|AIza|GOCSPX-|hvs\.|shpat_|dbt[cu]_|AKIA|ASIA)[\w.-]{12,}"
        r"|(?:dapi|hf_|npm_|sk-)[A-Za-z0-9]{24,}|eyJ[\w-]{8,}\.[\w.-]*)"
    ),
)
_UNLABELLED_KEYS = (
    _Rule(r"""(?:^|[\s"'])([\w!#$%^&*?+-]{8,64})(?:[\s"']|$)""", _obeys_a_password_policy),
    _Rule(r"([\w+/-]{32,}=*)", _looks_random),
    _Rule(r"([^\W_]{20,})", _looks_random),
    _Rule(r"([^\W_]{14,})", _looks_random_though_short),
)


def redact(text: str) -> str:
    """Return `text` with `***` for each secret. It keeps its number of lines."""
    text = printable(text)
    # The rules about names are the slowest to compile, and most text has no such name.
    names_a_secret = _compiled(rf"(?i){_SECRET_NAME}|_key").search(text)
    for regex, applies in _RULES:
        if names_a_secret or _SECRET_NAME not in regex:
            text = _mask(text, regex, applies)
    if any(_could_be_a_token(word) for word in _RANDOM_WORD.findall(text)):
        for detector in _vendor_detectors():
            text = detector.sub(MASK, text)
    for regex, applies in _UNLABELLED_KEYS:
        text = _mask(text, regex, applies)
    return text


def _mask(text: str, regex: str, applies: Callable[[Any], bool]) -> str:
    pieces, copied = [], 0
    for match in _compiled(regex).finditer(text):
        start, end = match.span(match.lastindex)
        secret = text[start:end].rstrip(",.)]}\\")
        if not _NOT_A_SECRET.fullmatch(secret) and applies(match):
            pieces += [text[copied:start], MASK, "\n" * secret.count("\n")]
            copied = start + len(secret)
    return "".join(pieces) + text[copied:]


def _could_be_a_token(word: str) -> bool:
    """Rule out names and hashes, since importing the detectors takes longer than a diagnosis."""
    return not word.isalpha() and not set(word) <= set("0123456789abcdef")


@cache
def _vendor_detectors() -> list[Any]:
    """Return the detect-secrets expressions that match a whole token and nothing else."""
    from detect_secrets.plugins import (
        discord,
        openai,
        pypi_token,
        sendgrid,
        square_oauth,
        stripe,
        twilio,
    )

    detectors = (
        discord.DiscordBotTokenDetector(),
        openai.OpenAIDetector(),
        pypi_token.PypiTokenDetector(),
        sendgrid.SendGridDetector(),
        square_oauth.SquareOAuthDetector(),
        stripe.StripeDetector(),
        twilio.TwilioKeyDetector(),
    )
    return [re2.compile(regex.pattern) for vendor in detectors for regex in vendor.denylist]
