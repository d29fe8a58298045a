"""How tools word each kind of failure, and the label that a public bug gives it.

In a phrase, a space also matches `_`, `-` or nothing, so that "access denied" covers AccessDenied
and ACCESS_DENIED. Case is ignored. Every phrase must match a line in `tests/logs/samples/`.
"""

from collections.abc import Mapping, Sequence

from triage.model import CauseKind


def _status(codes: str) -> str:
    """Match an HTTP status, where the words around it show that the number is one."""
    return (
        rf"(?:\b(?:http\S*|status|status.?code|code|error|returned|response)\W{{1,4}}({codes})\b"
        rf"|(?:^|: )\(?({codes})(?:\)|:| (?:client|server|get|post|put|patch|delete)\b))"
    )


ANY_STATUS = _status(r"[45]\d\d")
_EXIT = r"(?:code|status)(?:\sis)?\W{1,4}"
_MISSING = r"(?:not found|(?:not|n't) exist|(?:cannot|not) be found)"

# The C library and databases also report in other languages.
_TRANSLATED_UPSTREAM = r"(?:aún|todavía|ainda) n[oã]o? .{0,12}(?:publicad|entregad|entregue|dispon)"
_TRANSLATED_RESOURCE = (
    r"Speicherplatz|aucun espace|no queda espacio"
    r"|не осталось свободного|空き領域|没有空间"
)
_TRANSLATED_PERMISSION = (
    r"keine Berechtigung|Zugriff verweigert|Authentifizierung|non accordée"
    r"|authentification|(?:permiso|acceso) denegado|autenti(?:fi)?cación|permissão negada"
    r"|permesso negato|отказано в доступе|許可|权限|autoryzacj|проверку подлинности|拒绝访问"
)
_TRANSLATED_TIMEOUT = r"Zeitüberschreitung"
_TRANSLATED_NETWORK = (
    r"Verbindung|connexion (?:refusée|au serveur)|conexión rehusada|conexão recusada"
    r"|в соединении отказано|нет маршрута"
    r"|接続|拒绝连接"
)
_TRANSLATED_CODE = (
    r"Syntaxfehler|erreur de syntaxe|error de sintaxis|erro de sintaxe"
    r"|(?:Befehl|Kommando) nicht gefunden|commande introuvable|orden no encontrada"
    r"|ошибка синтаксиса|команда не найдена|未找到命令"
    r"|(?:Spalte|Funktion|colonn[ea]|fonction|columna|función|coluna|função|столбец)\s.*"
    r"(?:existiert nicht|n'existe pas|no existe|não existe|non esiste|не существует)"
)
_TRANSLATED_DATA = (
    r"existiert nicht|nicht gefunden|doppelter|verletzt|ungültige|n'existe pas|aucun fichier"
    r"|dupliqu|contrainte|no existe|não existe|non esiste|duplicada"
    r"|restri[cç]|не существует|нет такого|見つかりません"
    r"|ありません|不存在|truncar|inesistente|inexist|为空"
)

# The first group with a phrase that matches gives the kind, and its first such entry the label.
# An entry under "" gives the kind alone.
PHRASES: Sequence[tuple[CauseKind, Mapping[str, str]]] = (
    # The first three groups hold whatever names or queries their messages happen to quote.
    ("code", {
        "module not found": r"^(?:\w+\.)*ModuleNotFoundError|^ImportError:\sNo module",
        "import failed": r"^ImportError",
        "Variable not found": r"^KeyError:\s.Variable\s|VARIABLE_NOT_FOUND",
        "key not found": r"^(?:\w+\.)*KeyError\b",
        "name not defined": r"^(?:\w+\.)*(?:Name|UnboundLocal|Reference)Error\b",
        "unexpected None": r"^(?:Attribute|Type)Error:.*NoneType",
        "no such attribute": r"^AttributeError\b",
        "wrong type or arguments": r"^TypeError\b",
        "syntax error": r"^(?:Syntax|Indentation|Tab)Error\b",
        "index out of range": r"^IndexError\b",
        "template error": r"^(?:\w+\.)*UndefinedError\b",
        "compilation error": r"^\s*(?:Compilation|Parsing)\sError",
        "endless recursion": r"RecursionError|StackOverflowError",
        "invalid DAG": r"ParamValidationError|DuplicateTaskId|DagDuplicatedId|DagCycle",
        "invalid YAML": r"^yaml\.\w+\.\w+Error|^ScannerError",
        "invalid regular expression": r"^re\.(?:error|PatternError)",
        "XCom not found": r"XComNotFound",
        "not implemented": r"^NotImplementedError",
        "bad command-line arguments": r"Invalid value for '-|arguments are required",
    }),
    ("data", {
        "check failed": r"Failure\sin\stest|:\sTest\sfailed\.|tests\shave\sfailed"
        r"|not\swithin\sthresholds|configured to fail if|\[FAILED\]$",
        "malformed file or reply": r"not\swell-formed|XMLSyntaxError|not read certificate",
    }),
    ("timeout", {
        "DAG file too slow to import": r"DagBag import timeout",
        "sensor timed out": r"AirflowSensorTimeout",
        "task timed out": r"AirflowTaskTimeout|TaskDeferralTimeout",
    }),
    ("upstream", {
        "awaited task or DAG failed": r"external (?:tasks?|dag|task group|job)\b.*(?:failed"
        r"|skipped)"
        r"|External(?:Task|Dag)\w*Failed|failed with failed state",
        "triggered DAG is paused": r"DagIsPaused",
        "upstream data not ready": r"upstream (?:task|job|dag|pipeline|feed|data|source|table"
        r"|export"
        r"|file)|not (?:yet )?(?:been )?(?:published|arrived|delivered|landed)"
        r"|(?:not|n't) .{0,40}(?:uploaded|ready|available|finished|loaded|received).{0,30}\syet\b"
        r"|not yet (?:ready|available|uploaded|loaded)|XComForMappingNotPushed"
        r"|\b(?:producer|vendor|supplier|partner)\b.{0,50}(?:\bnot (?:complete|finish|sen[dt])"
        rf"|is late)|{_TRANSLATED_UPSTREAM}",
    }),
    # This comes before permission, because a quota is often refused with a 403.
    ("resource", {
        "out of memory": r"out of (?:\w+\s)?memory|OOM kill|\bOOM\b|memory error|GC overhead"
        r"|heap (?:space|limit)|(?:cannot|unable to|failed to|could not) allocate|bad alloc"
        r"|memory (?:limit|allocation|exhausted)|memory size.*exhausted|maxResultSize"
        r"|(?:not enough|insufficient) memory|exceed\w* .{0,40}memory",
        "killed: probably out of memory": r"TerminatedWorkerError|SIGKILL|signal:\skilled"
        rf"|(?:^|\d\s)(?-i:Killed)(?:\s|$)|{_EXIT}(?:137|-9)\b|BrokenProcessPool",
        "out of disk space": r"no space left|\bis full\b|disk full|\bENOSPC|unable to extend"
        r"|spool space|ephemeral (?:local )?storage|(?:disk|storage|tablespace) exhausted",
        "no capacity": r"low on resource|(?:disk|memory) pressure|insufficient\w*capacity"
        r"|(?:not enough|insufficient) (?:\w+\s)?(?:memory|cpu|space|capacity|resources|storage"
        r"|nvidia)|not have enough resources|exhausted resources|SkuNotAvailable"
        r"|no (?:available )?capacity",
        "rate limit": r"rate limit|throttl|slow down|too many requests|(?:rate"
        r"|throughput) exceeded",
        "quota exceeded": r"\bquota|bytes billed|resource monitor|credit balance|out of credits"
        rf"|{_status('402')}",
        "too many connections": r"too many (?:\w+\s)?(?:connections|clients)|connection slots"
        r"|QueuePool limit|max user connections|pool (?:is )?exhausted",
        "too large": r"(?:entity|response|payload|message|request|file|result) (?:is )?too (?:large"
        r"|big)|(?:packet|message) (?:bigger|larger) than|argument list too long"
        rf"|exceed\w* .{{0,40}}(?:maximum|allowed) size|{_status('413')}",
        "locked by another process": r"conflicting lock",
        "limit exceeded": r"(?:limit|runs) (?:is |was )?exceeded|exceeded limit|concurrency limit"
        r"|too many (?:\w+\s)?(?:open files|queries|parts)|resources? (?:is )?(?:exceeded"
        r"|exhausted)"
        r"|exceed\w* .{0,40}(?:storage|capacity)|start new thread|cannot fork|lock table size"
        r"|resource temporarily unavailable|unmappable return value length"
        r"|maximum number of (?:\w+\s)?(?:processes|sessions|connections|cursors)",
        "": rf"{_status('429|507')}|{_TRANSLATED_RESOURCE}",
    }),
    ("permission", {
        "credentials expired": r"expired (?:token|session|credentials)|session expired"
        r"|(?:token|password|credentials?|api key|secret)s?\b.{0,50}(?:expired|revoked)",
        "no credentials": r"(?:missing|no|locate|default) (?:\w+\s)?(?:credentials|password|api key"
        r"|access token|access key|auth\b|authentication methods)|could not read username",
        "login failed": r"(?:authentication|authorization|auth|\blog ?in|logon) (?:has )?"
        r"(?:fail|error|exception|required|denied|incorrect|permission)|unauthenticated"
        r"|(?:failed|unable|could not) (?:to )?authenticate|invalid (?:token|client|login|jwt"
        r"|session)|(?:invalid|incorrect|bad|wrong|expired) (?:\w+\s)?(?:credentials|password"
        r"|api key|access token|access key|grant|auth\b|user ?name|authentication)"
        r"|(?:token|password|credentials?|api key|secret)s?\b.{0,50}is invalid"
        r"|signature does not match|(?:account|user) (?:is |has been )?(?:locked|disabled)"
        r"|\bkey\b.{0,50}is disabled|AADSTS\d|RefreshError|Kerberos|GSS initiate|^sudo:"
        r"|password (?:not accepted|required)|account inactive|not authed|wrong pass"
        rf"|not a valid \w+ private key|using password:|\(publickey|{_status('401')}",
        "access denied": r"(?:permission|access|command) (?:is |was )?denied|permission error"
        r"|forbidden|unauthori[sz]ed|not (?:authori[sz]ed|permitted|granted)|access control"
        r"|must be (?:the )?owner|\bEACCES|\bno permission|pg_hba|not in channel"
        r"|insufficient (?:\w+\s)?(?:privilege|permission|scope|access)"
        r"|(?:not have|lacks?|missing) .{0,60}(?:permission|privilege|access\b|scope)"
        r"|not allowed to (?:access|connect|perform|use|read|write|log|execute|impersonate)"
        r"|denied the request|(?:blocked|prohibited|disallowed|denied) by .{0,30}(?:policy"
        r"|firewall)"
        rf"|{_status('403')}|{_TRANSLATED_PERMISSION}",
    }),
    # These are mistakes in a connection's settings, whatever the client wraps them in.
    ("code", {
        "database not found": r"FATAL:\s+database\s\S+\sdoes not exist|unknown database",
        "bad connection settings": r"invalid (?:dsn|connection option)|MissingSchema|InvalidSchema"
        r"|InvalidURL|could not parse (?:\w+\s)?URL|unknown hook type|can't load plugin",
    }),
    # This comes before timeout, because a host that cannot be reached is not a slow job.
    ("infrastructure", {
        "host not found": r"name or service not known|gaierror|name resolution|no such host"
        r"|(?:not|n't) (?:resolve|translate) host|unknown (?:\w+\s\w+\s)?host|\bENOTFOUND"
        r"|EAI_AGAIN|nodename nor servname",
        "connection refused": r"connection refused|ECONNREFUSED",
        "connection timed out": r"connect(?:ion)? (?:timed out|timeout)|\bETIMEDOUT|login timeout"
        r"|connection to server.*timeout",
        "image cannot be pulled": r"ImagePull|ErrImage|pull(?:ing)? (?:image|container)"
        r"|image not found|manifest unknown",
        "pod did not start": r"took (?:too long|longer).* to start",
        "worker lost": r"heartbeat|zombie",
        "connection lost": r"lost connection",
        "cannot connect": r"dial tcp|Communications link|server selection|(?:could not|cannot|can't"
        r"|unable to|failed to|couldn't) (?:connect|establish|reach)",
    }),
    ("timeout", {
        "timed out waiting for a lock": r"(?:obtain|acquire) (?:a |the )?lock"
        r"|lock (?:wait )?timeout",
        "query timed out": r"statement timeout",
        "timed out": r"timed out|time out(?:\b|error|exception|expired)|deadline exceeded"
        r"|exceeded .{0,40}(?:deadline|execution time|run time)|time limit|max attempts (?:exc"
        r"|reach)"
        r"|not (?:finish|complete) (?:in|within|after)|longer than the specified deadline"
        rf"|{_status('408|504')}|{_EXIT}124\b|(?:execution|wait|run) time exceeded|gave up waiting"
        r"|(?:still|not (?:ready|done))\b.{0,30}\safter \d+ ?(?:attempts|tries|polls|sec|min|hour)"
        rf"|{_TRANSLATED_TIMEOUT}",
    }),
    ("infrastructure", {
        "connection reset": r"connection (?:was )?reset|ECONNRESET|RemoteDisconnected",
        "connection lost": r"connection (?:was |is |already |unexpectedly )?(?:aborted|closed|lost"
        r"|broken|dropped)|closed (?:the )?connection|broken pipe|gone away|disconnected"
        r"|incomplete read|EOF detected|socket hang up|ended prematurely|communication channel",
        "TLS or certificate error": r"\b(?:SSL|TLS)|certificate|handshake",
        "SSH host key not accepted": r"host key",
        "cannot connect": r"connection (?:error|failed)|\bECONN|failed to resolve|unreachable"
        r"|no route to host|protocol banner|server on socket|no listener|no brokers"
        r"|max retries exceeded with url"
        r"|not respond|unresponsive|host is down|no host available|docker daemon"
        rf"|cannot assign requested address|{_TRANSLATED_NETWORK}",
        "service unavailable": r"(?:service|currently|temporarily) (?:is )?(?:un|not )available"
        r"|\bUNAVAILABLE:|overloaded|(?:system|server) is (?:shutting down|starting up)"
        rf"|recovery mode|safe mode|maintenance|{_status('503')}",
        "server error": r"bad gateway|(?:internal |\d\s|^|\.)server error|internal\serror"
        rf"|backend error|(?-i:INTERNAL_ERROR|internalError)|{_status('50[02]|52[0-9]')}",
        "conflict with another transaction": r"serializable isolation|conflict with recovery"
        r"|concurrent (?:update|modification|append|transaction)|deadlock|could not serialize"
        r"|database is locked",
        "storage fault": r"read only (?:file|transaction|replica)|input/output error"
        r"|stale (?:NFS )?file|transport endpoint",
        "evicted": r"evicted|preempt|spot (?:instance|interrupt|task)|host EC2.*terminated"
        r"|node (?:was |is )?(?:lost|shut ?down|not ready)",
        "worker lost": r"executor lost|fetch failed|\bpods?\b.*not found",
        "pod did not start": r"nodes are available|Failed(?:Mount|Scheduling|Attach)",
        "cluster failed": r"cluster.*(?:terminated|failed to (?:start|launch))",
        "stopped from outside": rf"administrator command|SIGTERM|{_EXIT}(?:143|-15)\b",
        "busy or already running": r"\blease\b|address already in use|resource busy"
        r"|already running",
    }),
    ("code", {
        "SQL syntax error": r"SQL syntax|incorrect syntax|syntax error at|parse exception"
        r"|mismatched input",
        "syntax error": r"syntax error",
        "column not found": r"unrecogni[sz]ed name|invalid (?:identifier|column name)"
        r"|(?:unknown|no such|unresolved|undefined) column|not found inside|has no column"
        r"|\bcolumn\s.*(?:does not exist|cannot be resolved|not found)",
        "invalid SQL": r"semantic exception|compilation error\sin|is ambiguous|cannot resolve"
        r"|(?:unknown|no such|unresolved|undefined) (?:routine|function)|GROUP BY|neither grouped"
        r"|\bfunction\s.*(?:does not exist|cannot be resolved|not found)|no matching signature"
        r"|operator does not exist|more expressions than|objects depend on it|without a filter",
        "crashed": r"null (?:pointer|reference)|nil pointer|segmentation fault|SIGSEGV",
        "index out of range": r"(?:index|bounds) out of|(?:index|indices)\b.*out of bounds",
        "Connection not found": rf"conn_id\s.*(?:not|n't) defined|connection {_MISSING}",
        "Variable not found": rf"(?-i:Variable)\s.*{_MISSING}",
        "setting not found": r"variable\s.*(?:not exist|not set)|variable not found"
        r"|environment variable.{0,60}(?:not|be) set|unbound variable|must specify a region"
        r"|(?-i:[A-Z]+_[A-Z_]+)\s(?:env\s\w+\s|must\sbe\s)set"
        r"|(?-i:\b[A-Z]+(?:_[A-Z]+)+\sis\snot\sset|not\sfind\s[A-Z]+_[A-Z_]+\b)",
        "name not defined": r"undefined (?:variable|method)|is undefined|(?:not|n't) defined"
        r"|\sundeclared\s|could not find function|object '.*' not found|no such method"
        r"|has no attribute",
        "value cannot be serialized": r"not JSON serializable|(?:cannot|can't) (?:pickle"
        r"|serialize)",
        "wrong type or arguments": r"values to unpack|truth value of|unexpected keyword"
        r"|format specifier|can't adapt type|not all arguments converted",
        "command not found": r"command not found|:\s\d+:\s\S+:\snot\sfound|bad interpreter"
        rf"|executable (?:file )?not found|exec format|{_EXIT}127\b",
        "module not found": r"no module named|cannot find module|\.pm in @INC|no package called"
        r"|class not found"
        r"|NoClassDef|no suitable driver|shared object file|can't open lib|load main class"
        r"|failed to find (?:the )?data source",
        "package cannot be installed": r"no matching distribution|could not find a version"
        r"|ResolutionImpossible|failed building wheel|binary incompatib",
        "bad command-line arguments": r"(?:unrecogni[sz]ed|unknown|invalid|no such|missing) "
        r"(?:argument|option|flag|command)",
        "template error": r"template ?(?:not found|syntax)",
        "script not found": r"can't open file|access jarfile|\.(?:sh|py):\sNo such file"
        r"|No such file.*\.(?:sh|py|sql|jar)\b",
        "": r"on closed file|changed size during|daemonic process|unmappable return type"
        r"|direct database access|dag (?:run )?not found|convert argument|migration checksum"
        rf"|no upstream branch|not a git repository|{_status('405|415')}|{_TRANSLATED_CODE}",
    }),
    ("data", {
        "duplicate key": r"duplicate|not unique|unique (?:constraint|violation)|a second time"
        r"|at most one source|more than one (?:row|element)|multiple source rows",
        "already exists": r"already exists|FileExistsError",
        "unexpected null": r"(?:cannot|must not) be null|null values?|not null|\bNaN\b",
        "constraint violated": r"violat|integrity error|constraint|foreign key",
        "value too large": r"out of range|overflow|too long|truncat(?:ed|ion)|out of bounds"
        r"|field limit",
        "malformed file or reply": r"(?:decode|parser) (?:error|failed)|corrupt|extra data"
        r"|\bbad (?:zip|gzip)|expected \d+ (?:fields|columns)|magic (?:bytes|number)|checksum"
        r"|unexpected end of|contains NUL|not (?:a|in) \w+ (?:file|format)|cannot identify image"
        r"|error while reading|zipfile directory|central directory",
        "invalid value": r"(?:could not|cannot|can't|unable to|failed to) (?:be )?(?:convert|parse"
        r"|cast|decode|merge)|invalid (?:input|literal|byte|number|value|date|character|digit|utf"
        r"|json|record|row)|malformed|(?:parsing|conversion|encode) (?:error|failed)|data error"
        r"|number format|\bbad (?:\w+\s)?(?:value|data|record)|is not recognized|ArrowInvalid"
        r"|match format|load into table|incorrect \w+ value",
        "schema mismatch": r"schema (?:error|failed|mismatch)|incompatible (?:with type|schema)"
        r"|has changed type|invalid \w+ dtype|not match (?:\w+\s)?(?:schema|table)"
        r"|is of type .* but expression"
        r"|missing (?:\w+\s)?(?:column|field)",
        "check failed": r"data quality|validation error|freshness|\bstale\b"
        r"|(?:tests?|checks?|validation|expectations?|assertion) (?:\w+\s)?failed",
        "table not found": rf"no such table|(?:table|relation|view)\b.*{_MISSING}|UndefinedTable"
        r"|not found:\stable|invalid object name",
        "dataset or schema not found": rf"(?:dataset|schema|database)\b.*{_MISSING}",
        "bucket not found": rf"no such bucket|bucket\s.*{_MISSING}",
        "file not found": rf"no such (?:file|key|object)|(?:file|path|directory|blob)\b.*{_MISSING}"
        r"|FileNotFound|cannot stat|\bENOENT|non existent directory|\bno URLs|no rule to make",
        "no data": r"\bno (?:data|rows|records|files|results|objects|columns)|\bempty"
        r"|\b(?:0|zero) (?:rows|records|sample)|missing (?:\w+\s)?(?:data|value|partition|file)",
        "not found": rf"{_MISSING}|no such field|{_status('404|410')}",
        "": rf"not match|mismatch|{_status('422')}|{_TRANSLATED_DATA}",
    }),
)  # fmt: skip

# These weaker words give a kind to an error, but do not show that a line is one.
HINTS: Sequence[tuple[CauseKind, Mapping[str, str]]] = (
    ("code", {
        "division by zero": r"ZeroDivisionError",
        "invalid SQL": r"compilation error|AnalysisException",
        "": r"\bpanic|be specified|(?:is|are) required|must be (?:provided|set|one of)"
        r"|not supported|unsupported",
    }),
    ("data", {
        "division by zero": r"by zero",
        "assertion failed": r"AssertionError",
        "": r"\b(?:rows?|records?|columns?|files|partitions?|count|threshold)\b|EOFError|conversion"
        r"|ValueError|negative|\bexpected|\bassert|\bno\s\w+\s(?:for|in|on)\s|\d%|\bschema\b"
        r"|\bmissing\b|returned None|\b(?:below|above) (?:the )?(?:min|max)|\bdocuments?\b"
        r"|reconcil|\bdiffer|inconsisten|discrepan|anomal|outlier|\bgaps?\b"
        r"|at least \d|unknown \w+ code|NonExistentTime",
    }),
    ("infrastructure", {
        "": r"OperationalError|SSHException|\b(?:socket|broker|leader|primary)\b|NotLeader"
        r"|ProtocolError|ProxyError|network|\bconnect|unavailable|Busy|(?-i:[a-z]Down\b)|\bis down"
        r"|unhealthy",
    }),
    ("code", {
        "request rejected": rf"bad request|{_status('400')}",
        "": r"Programming Error|Illegal(?:Argument|State)|ClassCast|Runtime\sError|invalid|argument"
        r"|parameter|\bconfig|Error\sin\s|\bcycle",
    }),
)  # fmt: skip

# A label starts with the first of these that the error names.
SYSTEMS = {
    "BigQuery": r"big query|not found:\s(?:table|dataset)|access denied:\s(?:table|dataset)|bqjob_",
    "Snowflake": r"snowflake|SQL compilation error",
    "Redshift": r"redshift",
    "Postgres": r"psycopg|postgres|\bpsql\b|\brelation\s\"|port\s5432",
    "MySQL": r"mysql|mariadb",
    "SQL Server": r"mssql|SQL Server",
    "Oracle": r"\bORA-\d",
    "SQLite": r"sqlite3",
    "DuckDB": r"duckdb",
    "ClickHouse": r"clickhouse|DB::Exception",
    "MongoDB": r"pymongo",
    "Trino": r"\btrino",
    "Kafka": r"\bkafka",
    "Databricks": r"databricks",
    "dbt": r"\bdbt\b|(?:Error|Failure)\sin\s(?:model|test|snapshot|seed)\s",
    "Spark": r"pyspark|apache\.spark",
    "Cloud Storage": r"\bgs://|storage\.googleapis",
    "S3": r"\bs3a?://|NoSuch(?:Key|Bucket)|(?:Get|Put|Head|List)Objects?(?:V2)?\soperation",
    "AWS": r"botocore|when calling the \w+ operation",
    "SSH": r"paramiko|\bssh\b|\bsftp\b",
    "Docker": r"\bdocker\.errors|docker daemon",
}
