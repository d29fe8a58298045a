"""Decides the kind of a cause from how tools word each kind of failure."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import re2

from triage.model import CauseKind

_Rules = Sequence[tuple[CauseKind, Sequence[str]]]


def _status(codes: str) -> str:
    """Match an HTTP status, where the words around it show that the number is one."""
    return (
        rf"(?:\b(?:http\S*|status|status.?code|code|error|returned|response)\W{{1,4}}(?:{codes})\b"
        rf"|(?:^|: )\(?(?:{codes})(?:\)|:| (?:client|server|get|post|put|patch|delete)\b))"
    )


_EXIT = r"(?:code|status)(?:\sis)?\W{1,4}"

# A space also matches `_`, `-` or nothing, so that "access denied" covers AccessDenied and
# ACCESS_DENIED. Case is ignored.
_PYTHON_SLIPS = (
    r"^(?:\w+\.)*(?:Key|Name|Attribute|Type|Import|ModuleNotFound|Syntax|Indentation|Index"
    r"|UnboundLocal|Reference|Recursion|NotImplemented|Undefined)Error\b"
    r"|^\s*(?:Compilation|Parsing)\sError"
    r"|StackOverflowError|ParamValidationError|DuplicateTaskId|DagDuplicatedId|XComNotFound"
)
_FAILED_CHECKS = (
    r"Failure\sin\stest|:\sTest\sfailed\.|tests\shave\sfailed|not\swell-formed"
    r"|not\swithin\sthresholds|XMLSyntaxError"
)
_AIRFLOW_TIMEOUTS = r"Airflow(?:Task|Sensor)Timeout|TaskDeferralTimeout"
_OTHER_WORK_FAILED = (
    r"external (?:tasks?|dag|task group|job)\b.*(?:failed|skipped)|External(?:Task|Dag)\w*Failed"
    r"|failed with failed state|DagRunFailed|DagIsPaused"
    r"|upstream (?:task|job|dag|pipeline|feed|data|source|table|export|file)"
    r"|not (?:yet )?(?:been )?(?:published|arrived|delivered|landed)"
    r"|(?:not|n't) .{0,40}(?:uploaded|ready|available|finished|loaded|received).{0,30}\syet\b"
    r"|not yet (?:ready|available|uploaded|loaded)|XComForMappingNotPushed"
    r"|\b(?:producer|vendor|supplier|partner)\b.{0,50}(?:\bnot (?:complete|finish|sen[dt])|is late)"
)
_MEMORY = (
    r"out of (?:\w+\s)?memory|OOM kill|\bOOM\b|memory error|heap (?:space|limit)|GC overhead"
    r"|(?:cannot|unable to|failed to|could not) allocate|memory (?:limit|allocation|exhausted)"
    r"|memory size.*exhausted|bad alloc|TerminatedWorkerError"
    r"|maxResultSize|SIGKILL|(?:^|\d\s)(?-i:Killed)(?:\s|$)|signal:\skilled"
    rf"|{_EXIT}(?:137|-9)\b"
)
_SPACE = (
    r"no space left|disk (?:is )?full|\bis full\b|\bENOSPC|unable to extend"
    r"|spool space|low on resource|ephemeral (?:local )?storage|(?:disk|memory) pressure"
    r"|(?:not enough|insufficient) (?:\w+\s)?(?:memory|cpu|space|capacity|resources|storage|nvidia)"
    r"|insufficient\w*capacity|not have enough resources|exhausted resources"
    r"|stock out|SkuNotAvailable|no (?:available )?capacity|(?:disk|storage|tablespace) exhausted"
)
_LIMITS = (
    r"\bquota|rate limit|throttl|slow down|(?:limit|rate|throughput|runs) (?:is |was )?exceeded"
    r"|too many (?:\w+\s)?(?:requests|connections|clients|open files|queries|parts)"
    r"|(?:resources?|pool) (?:is )?(?:exceeded|exhausted)|connection slots|QueuePool limit"
    r"|exceed\w* .{0,40}(?:memory|quota|storage|capacity|(?:maximum|allowed) size)|exceeded limit"
    r"|bytes billed|resource monitor|max user connections|concurrency limit"
    r"|BrokenProcessPool|start new thread|cannot fork"
    r"|(?:entity|response|payload|message|request|file|result) (?:is )?too (?:large|big)"
    r"|(?:packet|message) (?:bigger|larger) than|argument list too long"
    r"|resource temporarily unavailable"
    r"|maximum number of (?:\w+\s)?(?:processes|sessions|connections|cursors)|lock table size"
    rf"|unmappable return value length|credit balance|out of credits|{_status('402|413|429|507')}"
)
_REFUSED = (
    r"(?:permission|access|command) (?:is |was )?denied|permission error|forbidden|unauthori[sz]ed"
    r"|not (?:authori[sz]ed|permitted|granted)|access control|must be (?:the )?owner|\bEACCES"
    r"|insufficient (?:\w+\s)?(?:privilege|permission|scope|access)|\bno permission|pg_hba"
    r"|(?:not have|lacks?|missing) .{0,60}(?:permission|privilege|access\b|scope)|not in channel"
    rf"|{_status('401|403')}"
    r"|not allowed to (?:access|connect|perform|use|read|write|log|execute|impersonate)"
    r"|denied the request|(?:blocked|prohibited|disallowed|denied) by .{0,30}(?:policy|firewall)"
)
_BAD_CREDENTIALS = (
    r"(?:authentication|authorization|auth|\blog ?in|logon) (?:has )?"
    r"(?:fail|error|exception|required|denied|incorrect|permission)|unauthenticated"
    r"|(?:failed|unable|could not) (?:to )?authenticate|invalid (?:token|client|login|jwt|session)"
    r"|(?:invalid|incorrect|bad|wrong|expired|missing|no|locate|default) (?:\w+\s)?"
    r"(?:credentials|password|api key|access token|access key|grant|auth\b)"
    r"|expired (?:token|session)|(?:invalid|incorrect|wrong) user ?name"
    r"|(?:token|password|credentials?|api key|secret)s?\b.{0,50}(?:expired|revoked|is invalid)"
    r"|signature does not match|(?:account|user) (?:is |has been )?(?:locked|disabled)"
    r"|\bkey\b.{0,50}is disabled"
    r"|AADSTS\d|RefreshError|Kerberos|GSS initiate|password not accepted|^sudo:"
    r"|bad authentication|password required|account inactive|not authed|wrong pass|session expired"
    r"|no password supplied|could not read username|not a valid \w+ private key"
)
_UNREACHABLE = (
    r"connect(?:ion)? (?:timed out|timeout)|\bETIMEDOUT|dial tcp|login timeout|lost connection"
    r"|(?:could not|cannot|can't|unable to|failed to|couldn't) "
    r"(?:connect|resolve host|establish|reach)"
    r"|ImagePull|ErrImage|pull(?:ing)? (?:image|container)|took (?:too long|longer).* to start"
    r"|heartbeat|zombie|Communications link|server selection"
    r"|connection to server.*timeout|image not found"
)
_TOO_SLOW = (
    r"timed out|time out(?:\b|error|exception|expired)|deadline exceeded"
    r"|exceeded .{0,40}(?:deadline|execution time|run time)|time limit|max attempts (?:exc|reach)"
    r"|not (?:finish|complete) (?:in|within|after)|longer than the specified deadline"
    rf"|{_status('408|504')}|{_EXIT}124\b"
    r"|(?:execution|wait|run) time exceeded|(?:obtain|acquire) (?:a |the )?lock|gave up waiting"
    r"|(?:still|not (?:ready|done))\b.{0,30}\safter \d+ ?(?:attempts|tries|polls|sec|min|hour)"
)
_NETWORK = (
    r"connection (?:was |is |already |unexpectedly )?"
    r"(?:refused|reset|aborted|closed|error|lost|broken|failed|dropped)|closed (?:the )?connection"
    r"|\b(?:ECONN|ENOTFOUND|EAI_AGAIN|SSL|TLS)|broken pipe|name or service not known|gaierror"
    r"|name resolution|failed to resolve|no such host|unknown host|translate host name|unreachable"
    r"|no route to host|gone away|disconnected|certificate|handshake|protocol banner|host key"
    r"|incomplete read|EOF detected|socket hang up|no listener|no brokers"
    r"|ended prematurely|max retries exceeded with url"
    r"|not respond|unresponsive|\blease\b"
    r"|host is down|no host available|communication channel|address already in use"
)
_PLATFORM = (
    r"(?:service|currently|temporarily) (?:is )?(?:un|not )available|\bUNAVAILABLE:|bad gateway"
    r"|(?:internal |\d\s|^|\.)server error|overloaded|resource busy|already running"
    r"|serializable isolation|concurrent (?:update|modification|append|transaction)"
    r"|internal error|backend error|read only (?:file|transaction|replica)|input/output error"
    r"|stale (?:NFS )?file|transport endpoint|evicted|preempt|spot (?:instance|interrupt|task)"
    r"|node (?:was |is )?(?:lost|shut ?down|not ready)|nodes are available|host EC2.*terminated"
    r"|executor lost|fetch failed|(?:system|server) is (?:shutting down|starting up)|recovery mode"
    r"|administrator command|conflict with recovery|deadlock|could not serialize|database is locked"
    r"|docker daemon|safe mode|Failed(?:Mount|Scheduling|Attach)|manifest unknown|maintenance"
    r"|\bpods?\b.*not found|cluster.*(?:terminated|failed to (?:start|launch))|SIGTERM"
    rf"|{_status('50[023]|52[0-9]')}|{_EXIT}(?:143|-15)\b"
)
_BAD_SQL = (
    r"syntax error|SQL syntax|incorrect syntax|(?:parse|semantic) exception|mismatched input"
    r"|compilation error\sin|unrecogni[sz]ed name|invalid (?:identifier|column name)|is ambiguous"
    r"|(?:unknown|no such|unresolved|undefined) (?:column|routine|function)|cannot resolve"
    r"|\b(?:column|function)\s.*(?:does not exist|cannot be resolved|not found)|GROUP BY"
    r"|no matching signature|operator does not exist|neither grouped"
    r"|not found inside|more expressions than|objects depend on it"
)
_BAD_PROGRAM = (
    r"null (?:pointer|reference)|nil pointer|segmentation fault|SIGSEGV|(?:index|bounds) out of"
    r"|(?:index|indices)\b.*out of bounds|binary incompatib|on closed file"
    r"|without a filter"
    r"|undefined (?:variable|method)|is undefined|(?:not|n't) defined|unbound variable"
    r"|could not find function|object '.*' not found|no such method|not JSON serializable"
    r"|(?:cannot|can't) pickle|values to unpack|truth value of|unexpected keyword|has no attribute"
    rf"|format specifier|changed size during|daemonic process|{_status('405|415')}"
)
_BAD_SET_UP = (
    r"command not found|:\s\d+:\s\S+:\snot\sfound|executable (?:file )?not found"
    r"|exec format|bad interpreter"
    r"|no module named|cannot find module|no package called|class not found|NoClassDef"
    r"|no matching distribution|could not find a version|ResolutionImpossible|no suitable driver"
    r"|(?:unrecogni[sz]ed|unknown|invalid|no such|missing) (?:argument|option|flag|command)"
    r"|arguments are required|template ?(?:not found|syntax)|(?:connection|variable|dag) not found"
    r"|variable\s.*(?:not exist|not set)|can't open (?:file|lib)|shared object file"
    rf"|\.(?:sh|py):\sNo such file|No such file.*\.(?:sh|py|sql|jar)\b|{_EXIT}127\b"
    r"|migration checksum|failed building wheel|environment variable.{0,60}(?:not|be) set"
)
_BAD_VALUES = (
    r"duplicate|not unique|violat|integrity error|data error|constraint|foreign key|already exists"
    r"|(?:cannot|must not) be null|null values?|\bNaN\b|out of range|overflow|too long|truncated"
    r"|(?:could not|cannot|can't|unable to|failed to) (?:be )?(?:convert|parse|cast|decode|merge)"
    r"|invalid (?:input|literal|byte|number|value|date|character|digit|utf|json|record|row)"
    r"|malformed"
    r"|(?:decode|parser|parsing|conversion|validation|schema|encode) (?:error|failed)|corrupt"
    r"|number format|\bbad (?:\w+\s)?(?:value|data|record|zip|gzip)|is not recognized|not match"
    r"|mismatch|incompatible (?:with type|schema)|error while reading|load into table|extra data"
    r"|expected \d+ (?:fields|columns)|magic (?:bytes|number)|ArrowInvalid|at most one source"
    r"|more than one (?:row|element)|out of bounds|a second time"
    r"|unexpected end of|checksum|data quality|freshness"
    r"|(?:tests?|checks?|validation|expectations?|assertion) (?:\w+\s)?failed|\bstale\b"
    r"|multiple source rows|contains NUL|field limit|not a \w+ file|cannot identify image"
    r"|has changed type|would be truncat"
)
_MISSING_DATA = (
    r"no such (?:file|key|table|bucket|object|field)|not found|(?:not|n't) exist|cannot be found"
    r"|\bno (?:data|rows|records|files|results|objects|columns|URLs)|\b(?:0|zero) (?:rows|records)"
    r"|\bempty|missing (?:\w+\s)?(?:column|field|data|value|partition|file)|invalid object name"
    rf"|cannot stat|\bENOENT|{_status('404|410|422')}"
)

# The C library and databases also report in other languages.
_TRANSLATED_UPSTREAM = (
    r"noch nicht (?:geliefert|verfügbar|veröffentlicht)|pas encore (?:été )?(?:publi|livr|dispon)"
    r"|(?:aún|todavía|ainda) n[oã]o? .{0,12}(?:publicad|entregad|entregue|dispon)"
)
_TRANSLATED_RESOURCE = (
    r"Speicherplatz|nicht genügend|aucun espace|espace insuffisant|no queda espacio|sem espaço"
    r"|não há espaço|spazio esaurito|не осталось свободного|空き領域|没有空间|内存不足|メモリ不足"
)
_TRANSLATED_PERMISSION = (
    r"keine Berechtigung|Zugriff verweigert|Authentifizierung|non accordée|(?:droit|accès) refusé"
    r"|authentification|(?:permiso|acceso) denegado|autenti(?:fi)?cación|permissão negada"
    r"|acesso negado|autenticação|permesso negato|нет доступа|отказано в доступе|権限|許可"
    r"|权限|认证|認証|권한"
    r"|autoryzacj|uwierzytelni|odmowa dostępu|brak (?:dostępu|uprawnień)|toegang geweigerd"
    r"|autenticazione|accesso negato|проверку подлинности|拒绝访问"
)
_TRANSLATED_TIMEOUT = (
    r"Zeitüberschreitung|délai|tiempo de espera|tempo limite|тайм-аут|タイムアウト|超时"
)
_TRANSLATED_NETWORK = (
    r"Verbindung|connexion (?:refusée|au serveur)|conexión rehusada|conexão recusada"
    r"|connessione rifiutata|в соединении отказано|нет маршрута"
    r"|接続|拒绝连接|无法连接"
)
_TRANSLATED_CODE = (
    r"Syntaxfehler|erreur de syntaxe|error de sintaxis|erro de sintaxe|errore di sintassi"
    r"|(?:Befehl|Kommando) nicht gefunden|commande introuvable|orden no encontrada"
    r"|ошибка синтаксиса|команда не найдена|構文エラー|语法错误|未找到命令"
    r"|(?:Spalte|Funktion|colonn[ea]|fonction|columna|función|coluna|função|столбец)\s.*"
    r"(?:existiert nicht|n'existe pas|no existe|não existe|non esiste|не существует)"
)
_TRANSLATED_DATA = (
    r"existiert nicht|nicht gefunden|doppelter|verletzt|ungültige|n'existe pas|aucun fichier"
    r"|introuvable|dupliqu|contrainte|en entrée invalide|no existe|não existe|non esiste|duplicada"
    r"|restri[cç]|не существует|нет такого|нарушает|存在しません|見つかりません"
    r"|ありません|重複|不存在|重复|truncar|tronqu|abgeschnitten|zu lang|trop longue|demasiado largo"
    r"|inesistente|inexist|nie istnieje|nie ma takiego|bestaat niet"
    r"|为空|空です|ist leer|est vide|vací[oa]|vazi[oa]"
)

# The first rule that matches decides the kind.
_PHRASES: _Rules = (
    # These three hold whatever names or queries their messages happen to quote.
    ("code", [_PYTHON_SLIPS]),
    ("data", [_FAILED_CHECKS]),
    ("timeout", [_AIRFLOW_TIMEOUTS]),
    ("upstream", [_OTHER_WORK_FAILED, _TRANSLATED_UPSTREAM]),
    # This comes before permission, because a quota is often refused with a 403.
    ("resource", [_MEMORY, _SPACE, _LIMITS, _TRANSLATED_RESOURCE]),
    ("permission", [_REFUSED, _BAD_CREDENTIALS, _TRANSLATED_PERMISSION]),
    # This comes before timeout, because a host that cannot be reached is not a slow job.
    ("infrastructure", [_UNREACHABLE]),
    ("timeout", [_TOO_SLOW, _TRANSLATED_TIMEOUT]),
    ("infrastructure", [_NETWORK, _PLATFORM, _TRANSLATED_NETWORK]),
    ("code", [_BAD_SQL, _BAD_PROGRAM, _BAD_SET_UP, _TRANSLATED_CODE]),
    ("data", [_BAD_VALUES, _MISSING_DATA, _TRANSLATED_DATA]),
)
# These weaker words give a kind to an error, but do not show that a line is one.
_HINTS: _Rules = (
    ("code", [r"ZeroDivisionError|compilation error|AnalysisException|\bpanic|be specified"]),
    ("code", [r"(?:is|are) required|must be (?:provided|set|one of)|not supported|unsupported"]),
    ("data", [r"\b(?:rows?|records?|columns?|files|partitions?|count|threshold)\b"]),
    ("data", [r"ValueError|EOFError|AssertionError|by zero|conversion|negative"]),
    ("data", [r"\bexpected|\bassert|\bno\s\w+\s(?:for|in|on)\s|\d%|\bschema\b"]),
    ("data", [r"\bmissing\b|returned None|\b(?:below|above) (?:the )?(?:min|max)|\bdocuments?\b"]),
    ("data", [r"reconcil|\bdiffer|inconsisten|discrepan|anomal|outlier|implausible|\bgaps?\b"]),
    ("infrastructure", [r"OperationalError|SSHException|\b(?:socket|broker|leader|primary)\b"]),
    ("infrastructure", [r"NotLeader|ProtocolError|ProxyError|network|\bconnect"]),
    ("infrastructure", [r"^OSError|unavailable|Busy|(?-i:[a-z]Down\b)|\bis down|unhealthy"]),
    ("code", [r"Programming Error|Illegal(?:Argument|State)|ClassCast|Runtime\sError|bad request"]),
    ("code", [r"invalid|argument|parameter|\bconfig|Error\sin\s|\bcycle", _status("400")]),
)

# Paths, flags and fields would pass for phrases: /data/quota/, --timeout=60, a run's state.
_NOT_WORDS = re2.compile(
    r"\w+://\S+|/[\w=-]+/|\s--[\w-]+(?:=\S+)?|[\w.]*[Tt]imeout=\S+|\bhost=\S+"
    r"|Command '.*' (?:returned|died)|Cannot execute: .*\. Error|life_cycle_state\W+\w+"
    r"|(?:=|LIKE) '[\w%-]+'"  # A value in a quoted query.
    r"|\b[a-z]+(?:\.[a-z]+){2,}\b|\w*[Tt]imeout\w*['\"]:"
)
_QUOTED_NAME = re2.compile(r"""(?i)(\b(?:column|relation|table|field|key:?) )(["'`][\w.-]+["'`])""")
_SNAKE_CASE_NAME = re2.compile(r"\b[a-z0-9]+(?:_+[a-z0-9]+)+\b")
_NOT_A_QUANTITY = r"line|position|column|errno|code|status|port|version|airflow|python"
_FIGURE = re2.compile(rf"(?i)(?:({_NOT_A_QUANTITY})|\w+|:) -?\d")
_LONGEST_TEXT = 20_000


def known_phrase(text: str) -> tuple[CauseKind, int] | None:
    """Return the kind that a phrase in `text` clearly names, and that phrase's position."""
    words = _without_names(text)
    for kind, regex in _in_order(_PHRASES):
        if match := regex.search(words):
            return kind, match.start()
    return None


def kind_of(text: str) -> CauseKind:
    """Return the kind that a clear phrase names, or else the one that weaker words suggest."""
    if phrase := known_phrase(text):
        return phrase[0]
    words = _without_names(text)
    return next((kind for kind, regex in _in_order(_HINTS) if regex.search(words)), "unknown")


def kind_of_exception(text: str) -> CauseKind:
    """Return the kind that its words give, else `data` if it quotes figures, as checks do."""
    if (kind := kind_of(text)) != "unknown":
        return kind
    figures = _FIGURE.finditer(text[:_LONGEST_TEXT])
    return "data" if any(not figure.group(1) for figure in figures) else "code"


def _without_names(text: str) -> str:
    """Blank out what is not the error's own wording. Positions stay the same."""
    words = _NOT_WORDS.sub(_blank, text[:_LONGEST_TEXT])
    words = _QUOTED_NAME.sub(lambda name: name.group(1).ljust(len(name.group()), "~"), words)
    return str(_SNAKE_CASE_NAME.sub(_blank_name, words))


def _blank_name(match: Any) -> str:
    """`invalid_grant` is an error code; `quota_by_region` is somebody's table."""
    is_phrase = any(regex.fullmatch(match.group()) for _, regex in _in_order(_PHRASES))
    return match.group() if is_phrase else _blank(match)


def _blank(match: Any) -> str:
    return "~" * len(match.group())


@cache
def _compiled(phrases: tuple[str, ...]) -> Any:
    """Compile a rule on first use, since an early rule settles most errors."""
    return re2.compile("(?i)" + "|".join(phrases).replace(" ?", " ").replace(" ", "[ _-]?"))


def _in_order(rules: _Rules) -> Iterator[tuple[CauseKind, Any]]:
    return ((kind, _compiled(tuple(phrases))) for kind, phrases in rules)
