"""What marks a secret: the name before it, its place in a command, a call or a URL, or its own shape."""

import re
from enum import IntEnum
from functools import lru_cache
from itertools import filterfalse


class Hide(IntEnum):
    """Which values to hide. A name sets it, and a place where the name may be an ordinary word lowers it."""

    NEVER = 0
    IF_RANDOM = 1
    UNLESS_WORD = 2
    USUALLY = 3
    ALWAYS = 4


# Every rule below needs one of these hints, which are far quicker to look for than the rules.
_HINTS = b"secret token credential cookie bearer identified hook eyj aiza oracle:thin: sqlplus".split()
_HINT_PATTERNS = [
    re.compile(pattern, re.VERBOSE)
    for pattern in (
        rb"p (?: ass(?!ed) | w | at (?<![a-z]pat) (?![a-z]) )",
        rb'key (?<!"key) (?<!unique_key)',
        rb"u (?: (?<=au) th (?!or[^i]) | ser\.info )",
        rb"= (?: (?<=sig=) | (?<=signature=) | (?<=code=) )",
        rb"""- (?: (?<=[\s"']-) (?: [puaw] | -user ) | (?<=xox.-) | (?<=\bsk-) )""",
        rb"_ (?: (?<=gh[pousr]_) | (?<=k_live_) | (?<=hopwatch_) )",
        rb"\( (?: (?<=crypt\() | (?<=s3\() | (?<=(?:gcs|sql|odb|ote|ure)\() )",
        rb"/ (?: bot\d | services/t )",
        rb"\.sas\.",
        rb"row\ (?: contains | values: ) | duplicate\ entry | json\ data, | \[parameters:",
        rb',\ line\ \d++ [:,] \ (?: \\?" | column )',
        rb"@ (?: tcp\( | (?<=[^\s\"]@) (?! [\w-]++ \. [a-z.]++ [\s\",] ) )",
    )
]
_USER_AND_HOST = re.compile(rb"://(?:[^ @:]++|:(?!//))*+@")

# No hint reaches across this, and each may look at it.
_BETWEEN_MEMBERS = b',"'
_LONGEST_SPLIT, _LONGEST_MEMBER, _MOST_REMEMBERED = 200_000, 500, 10_000
_harmless: set[bytes] = set()

# These read a name as lower-case words joined by underscores.
_PASSWORD_WORD = r"""(?: passw(?:or)?ds? | passphrase | pwd | (?<![a-z])pw
    | (?:db|pg|sql|user|admin|auth|smtp|ftp|proxy|store) _? pass )"""
_KEY_WORD = r"""(?: (?:api|app|access|account|auth|secret|private|encryption|fernet|signing|symmetric
    |ssh|license|master|subscription) _? key (?:_?id)? )"""
_SECRET_WORD = rf"(?: {_KEY_WORD} | secrets? | token | credentials? )"
_ENDS_IN_PASSWORD = re.compile(rf"(?x) {_PASSWORD_WORD} \Z")
_ENDS_IN_SECRET = re.compile(
    rf"""(?x) (?: {_SECRET_WORD} | authorization | (?:^|set_)cookie | auth_user_info | amz_signature
    | _azure_(?:sas|account_key)_.*_windows_net ) \Z"""
)
_HOLDS_PASSWORD_OR_KEY = re.compile(rf"(?x) (?: {_PASSWORD_WORD} | {_KEY_WORD} ) _")
_HOLDS_SECRET = re.compile(rf"(?x) {_SECRET_WORD} _ | (?:^|_) (?:pass|pat) \Z")
_ABOUT_A_SECRET = re.compile(
    r"(?:name|id|file|path|ur[il]|type|count|column|provider|backend|scope|version|_arn|endpoint|_at)\Z"
)
_MAY_BE_A_KEY = re.compile(r"(?:_key|(?:^|_)auth|signature)\Z")
_KEY_OF_DATA = re.compile(
    r"(?:primary|foreign|unique|surrogate|partition|sort|dist|s_?|bucket|object|source|dest|cache|idempotency"
    r"|xcom|task|job|run|row|message|routing|public)_key\Z"
)
_WORD_IN_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_NAME = 200

_NOT_A_WORD = re.compile(r"(?!0x|\d{4}-\d\d)(?=.*[A-Za-z])(?:(?=.*[\d!@#%^&*+]).{6}|[A-Za-z]{24})")
_RANDOM = re.compile(r"(?=.*\d)(?:(?=.*[a-z])(?=.*[A-Z])[\w+/=-]{12,}|(?!0x)(?=.*[A-Za-z])[^\W_]{20,})")

# Arguments may be words of a shell, a list printed as text, or a real list that is joined by this.
BETWEEN_ARGUMENTS = "\x1f"
_GAP = r"""(?: [ \t\x1f] | \\\r?\n | ["'],\s?["'] ){1,40}+"""
_WORD = r"""(?P<secret> (?!["'][,\]]) (?: "[^"\n]{1,500}" | '[^'\n]{1,500}' ) | [^\s;"'\\]++ )"""
_LITERAL = r"""(?P<secret> '[^'\n]{1,500}' | "[^"\n]{1,500}" )"""
_ARGUMENT = r"""(?: (?: '[^'\n]{0,500}+' | "[^"\n]{0,500}+" | \([^()]{0,100}+\) | [^,()'"] ){1,100}+
    , \s{0,40}+ )"""
_FORMAT = r"'(?i:nosign|auto|[ct]sv|tab|json|parquet|orc|avro|arrow|native|line|raw|values)"
Rule = tuple[tuple[str, ...], re.Pattern[str]]


def _rule(hints: str, pattern: str) -> Rule:
    """The pattern is tried only on a text that holds one of the hints. Its group `secret` is hidden."""
    return tuple(hints.split()), re.compile(pattern, re.VERBOSE)


def _command(names: str, option: str) -> Rule:
    before_option = r"""(?: [^\n;|&] | (?<=\\)\n ){0,300}? (?<=[\s"'])"""
    return _rule(names, rf"(?:{'|'.join(names.split())}) (?![\w:]) {before_option} {option}")


def _call(names: str, before: str) -> Rule:
    return _rule(names, rf"(?i:{'|'.join(names.split())}) \ ?=?\ ?\( \s{{0,40}}+ {before} {_LITERAL}")


COMMANDS = (
    _command("mysql mysqldump mysqladmin mysqlimport mariadb mariadb-dump", rf"-p {_WORD}"),
    _command(
        "login beeline mongo mongosh mongodump mongoexport mongoimport mongorestore", rf"-p {_GAP} {_WORD}"
    ),
    _rule("sshpass", rf"sshpass {_GAP} -p (?:{_GAP})? {_WORD}"),
    _command("sqlcmd bcp isql", rf"-P (?:{_GAP})? {_WORD}"),
    _command("redis-cli", rf"-a {_GAP} {_WORD}"),
    _command("ldapsearch vsql", rf"-w {_GAP} {_WORD}"),
    _command("curl", rf"""(?: -[uU] | --user=? ) (?:{_GAP})? ["']? [^\s:"']{{0,200}}+ : {_WORD}"""),
    _command(
        "sqlplus sqlldr expdp impdp rman", r"""(?:userid=)? \w{1,100}+ / (?P<secret>[^\s@'/]++) (?=@)"""
    ),
)
CALLS_AND_TOKENS = (
    _call("auth encrypt decrypt", rf"""(?!["']aes-) {_ARGUMENT}"""),
    _call("s3 gcs", rf"{_ARGUMENT} (?!{_FORMAT}) {_ARGUMENT}"),
    _call("postgresql mysql mongodb remote remotesecure", rf"{_ARGUMENT}{{4}}"),
    _rule(
        "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xox k_live_ sk- aiza eyj hopwatch_",
        r"""\b (?: gh[pousr]_(?=[^\W_]{30}) | github_pat_ | glpat- | xox[abeprs]- | [sr]k_live_
        | AIza(?=[\w-]{35}) | sk-(?=(?:proj|ant)-|[^\W_]{32}) | eyJ(?=[\w-]{10,500}+\.eyJ)
        | hopwatch_(?=[0-9a-f]{64}) )
        (?P<secret> [\w-]{10,}+ (?:\.[\w-]{10,}+){0,2} )""",
    ),
)
# Databases quote the row that they refuse, whatever its columns hold. Only ids and dates are left in.
_ID_OR_DATE = r"(?: (?:\w{1,60}_)? (?:id|date|day) )"
QUOTED_ROWS = (
    _rule("contains", r"""Failing\ row\ contains\ \( (?P<secret> (?: (?!\)\.(?![\w,])) [\s\S] )++ )"""),
    _rule(
        ")=(",
        rf"""[kK]ey\ \( (?! {_ID_OR_DATE} (?:,\ {_ID_OR_DATE}){{0,9}} \) ) [^=\n]{{1,300}}+ (?<=\)) =\(
        (?P<secret> (?: (?!\)\ (?:already|is|conflicts)\ |\)\.(?!\S)) . )++ )""",
    ),
    _rule(
        "copy",
        r"""COPY\ [\w.]{1,200}+,\ line\ \d++ (?:,\ column\ \w++)? :\x20
        (?P<secret> " (?: (?!"(?m:$)) [\s\S] ){0,300}+ "? )""",
    ),
    _rule("json", r"JSON\ data,\ line\ \d++ :\ (?P<secret> .++ )"),
    _rule("duplicate", r"""Duplicate\ entry\ (?P<secret> ' (?: (?!\ for\ key) . )++ )"""),
    _rule(
        "duplicate",
        rf"""[dD]uplicate\ key\ " (?!{_ID_OR_DATE}:\ [^,"]*+") \w{{1,200}}+:\ (?P<secret>[^"\n]++)""",
    ),
    _rule("duplicate", r"duplicate\ key\ value\ is\ \( (?P<secret> (?: (?!\)\.) . )++ )"),
    _rule(
        "values: [parameters:",
        r"(?: Row\ Values:\ \[ | \[parameters:\  ) (?P<secret> (?: (?!\](?m:$)) . )++ )",
    ),
)
PLACES_AND_SHAPES = (
    *QUOTED_ROWS,
    *COMMANDS,
    *CALLS_AND_TOKENS,
    _rule("@tcp(", r"(?<=\w): (?P<secret>[^\s:@]{1,200}+) @tcp\("),
    _rule("sig= signature=", r"(?i: [?&]sig | signature ) = (?P<secret>[\w%+/=.~-]++)"),
    _rule("key= code=", r"[?&] (?:key|code) = (?=[\w%-]{0,40}\d) (?P<secret>[\w%=-]{12,}+) (?![./])"),
    _rule(
        "authorization",
        rf"""(?i: authorization [\\"'\]\ ]{{0,5}} [=:,] [\\"'\ ]{{0,5}} (?:bearer|basic|token|apikey) )
        \  {_WORD}""",
    ),
    _rule("bearer", r"(?i: \b bearer ) \  (?P<secret>[\w.~+/=-]{20,}+)"),
    _rule("cookie:", r"""(?i: cookie ) :\ (?=[\w.-]{1,100}=) (?P<secret>[^\n"'\\]++)"""),
    _rule("/services/t", r"/services/ (?P<secret> T[A-Z\d]{1,20}/B[A-Z\d]{1,20}/\w++ )"),
    _rule(
        "hook",
        r"""(?: hooks\.slack\.com/(?:services|workflows|triggers) | office\.com/webhook(?:b2)?
        | discord(?:app)?\.com/api/webhooks ) / (?P<secret>[\w/@-]++)""",
    ),
    _rule("/bot", r"/bot\d{5,20}: (?P<secret>[\w-]++)"),
    _rule(
        "private",
        r"-----BEGIN[ A-Z]{0,20}\ PRIVATE\ KEY----- (?P<secret> (?:[\w\s+/=\\:,*]++|-(?!-))*+ )",
    ),
)


def may_hold_secrets(data: bytes) -> bool:
    return _has_hint(data) or _has_user_and_host(data)


def json_may_hold_secrets(content: bytes) -> bool:
    """The same, for compact JSON. Events repeat most of their members, so each is searched only once."""
    if len(content) > _LONGEST_SPLIT:
        return may_hold_secrets(content)
    new = list(filterfalse(_harmless.__contains__, content.split(_BETWEEN_MEMBERS)))
    if _has_hint(_BETWEEN_MEMBERS.join([b"", *new, b""])):
        return True
    if len(_harmless) > _MOST_REMEMBERED:
        _harmless.clear()
    _harmless.update(member for member in new if len(member) < _LONGEST_MEMBER)
    return _has_user_and_host(content)


def _has_hint(data: bytes) -> bool:
    lowered = data.lower()
    return any(map(lowered.__contains__, _HINTS)) or any(hint.search(lowered) for hint in _HINT_PATTERNS)


def _has_user_and_host(data: bytes) -> bool:
    return b"@" in data and _USER_AND_HOST.search(data) is not None


def is_suspect(text: str) -> bool:
    return (
        _is_short_suspect(text)
        if len(text) <= _LONGEST_NAME
        else may_hold_secrets(text.encode(errors="replace"))
    )


def level_of(name: str) -> Hide:
    return _read_name(name[-_LONGEST_NAME:])[0]


def names_secret(name: str) -> bool:
    return _read_name(name[-_LONGEST_NAME:])[1]


def in_doubt(hide: Hide) -> Hide:
    return Hide.UNLESS_WORD if hide is Hide.USUALLY else hide


def hides(hide: Hide, value: str) -> bool:
    if hide is Hide.IF_RANDOM:
        return bool(_RANDOM.fullmatch(value[:_LONGEST_NAME]))
    if hide is Hide.UNLESS_WORD:
        return " " not in value and bool(_NOT_A_WORD.match(value[:_LONGEST_NAME]))
    return bool(hide)


@lru_cache(maxsize=8192)
def _is_short_suspect(text: str) -> bool:
    return may_hold_secrets(text.encode(errors="replace"))


@lru_cache(maxsize=8192)
def _read_name(name: str) -> tuple[Hide, bool]:
    """What the name calls for, and whether it ends in a secret's word, as API_KEY_PROD does not."""
    words = "_".join(_WORD_IN_NAME.findall(name)).lower()
    if _ENDS_IN_PASSWORD.search(words) or words.startswith("identified"):
        return Hide.ALWAYS, True
    if _ENDS_IN_SECRET.search(words):
        return Hide.USUALLY, True
    if _ABOUT_A_SECRET.search(words):
        return Hide.NEVER, False
    if _HOLDS_PASSWORD_OR_KEY.search(words):
        return Hide.USUALLY, False
    if _HOLDS_SECRET.search(words):
        return Hide.USUALLY if name.isupper() and "_" in name else Hide.UNLESS_WORD, False
    may_be_key = _MAY_BE_A_KEY.search(words) and not _KEY_OF_DATA.search(words)
    return Hide.IF_RANDOM if may_be_key else Hide.NEVER, False
