"""Keeps passwords and keys out of what is stored and shown: in prose, in names, in SQL and in JSON.

Each pattern's scan is bounded, or ends where the next could begin, so the time is linear in the text.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from lineage.text import storable

HIDDEN = "***"

# Every rule below needs one of these, or a URL with a user. Looking for them is far quicker than the rules.
_HINTS = (
    *(b"pwd", b"secret", b"token", b"signature", b"sig=", b"credential", b"authorization", b"bearer "),
    *(b"identified", b"hopwatch_", b"hooks.slack", b"oracle:thin:"),
)
_HINT_PATTERNS = (re.compile(rb"pass(?!ed)"), re.compile(rb'key(?<!"key)(?<!unique_key)'))
_URL_WITH_USER = re.compile(rb"://(?:[^ @:]++|:(?!//))*+@")

_SECRET_WORD = r"""(?: passw(?:or)?ds? | passphrase | pwd | secrets? | token | credentials?
    | (?:db|pg|sql|user|admin|smtp|ftp|proxy|store) [_.-]? pass
    | (?:api|app|access|account|auth|secret|private|encryption|fernet|signing|symmetric|ssh|license|master)
      [_.-]? key (?: [_.-]? id | \.[\w.-]{1,100}\.windows\.net )? )"""

_URL_CREDENTIALS = re.compile(
    r"""(?x) :// (?:
      [^\s/@:"]{0,200}+ : (?! \d++ [;?] [\w.]{1,50} = ) (?: [^\s/"] | "(?![,:}\]]) ){0,4000} @
    | [^\s/@:\["]{1,200}+ : (?! \d*+ [/?;,"'] ) (?: (?!://) [^\s@"] ){1,500}+ @  # It may hold a slash.
    | (?: (?<=http://) | (?<=https://) ) [\w-]{32,500}+ @  # Git hosts take a token as the user.
    )++"""
)
_ORACLE_CREDENTIALS = re.compile(r"oracle:thin:(?:(?!oracle:thin:)[^\s@]){1,500}+(?=@)")
_URL_USER = re.compile(r"://[^/]*@")
_SECRET_SETTING = re.compile(
    rf"""(?aix)
      (?: {_SECRET_WORD} | signature(?==) | (?<=[?&])sig ) \\{{0,3}} ["']? \s{{0,20}}+
      (?: => | [=:] ) (?![=:]) [ \t]{{0,20}}+
    | (?: password | identified \s by | credentials | secret_access_key ) \s (?=')
    | (?<!\S) -- [a-z-]{{0,30}}? {_SECRET_WORD} [ ]{{1,3}}+ (?!-)
    | {_SECRET_WORD} ["'] , \s{{0,20}} ["'] value ["'] : \s?
    | authorization \\? ["']? \s? [=:] \s? \\? ["']? (?: bearer | basic | token ) \s
    | \b bearer [ ] (?= [\w.~+/-]{{20}} )"""
)
_SETTING_VALUE = re.compile(
    r"""(?x)
      (?P<quote>["']) (?: (?!(?P=quote)) [^\\\n] | \\. | (?P=quote){2} )*+ (?P=quote)
    | (?P<escaped>\\{1,3}["']) (?: (?!(?P=escaped)) . ){0,4000}+ (?P=escaped)
    | (?P<unclosed>["']?) (?: \{ [^{}]{0,200} \} | (?! [(\[{] ["'{] ) ) (?: [^\s;&,'"\\] | \\(?![\\"']) )*+"""
)
# Settings are looked for a stretch at a time: most hold no hint, and one long search would stall all threads.
_STRETCH, _LONGEST_SETTING = 2000, 250
# These are known by their own shape, whatever stands before them.
_SECRET_SHAPES = re.compile(
    r"""(?x)
      (-----BEGIN[ A-Z]{0,20}\ PRIVATE\ KEY-----) (?: [\w\s+/=\\:,*]++ | -(?!-) )*+
    | (hopwatch_) [0-9a-f]{64}
    | (hooks\.slack\.com/(?:services|workflows|triggers)/) [\w/]++"""
)
# Folders such as token=eth are partitions, and hiding their values would merge different datasets.
_PARTITIONED_PATH = re.compile(r"(?i)(?!.*(?:passw|pwd))[^?;&,'\"\s]*")
_FOLDER = re.compile(r"/\w*\Z")
_PASSWORD = re.compile(r"(?i)pass|pwd")
# Azure puts the container, not a user, before the @.
_CONTAINER_SCHEMES = ("abfs", "wasb")

_ENDS_IN_SECRET = re.compile(rf"(?aix) (?: {_SECRET_WORD} | authorization ) \Z")
_HAS_SECRET_WORD = re.compile(rf"(?ax) (?i: {_SECRET_WORD} ) (?![a-z]) (?! (?<=[A-Z]) [A-Z] )")
_ABOUT_A_SECRET = re.compile(r"(?i)(?:name|id|file|path|ur[il]|type|count|column|provider|backend)\Z")
_LONGEST_KEY = 200

_SQL_TOKEN = re.compile(
    r"""(?xs)
      (?P<comment> --[^\n]*+ | /\* (?: [^*]++ | \*(?!/) )*+ )
    | [eEnN]? (?P<text> '\\'(?![\w']) | ' (?: [^'\\]++ | \\. | '' )*+ '? )
    | (?P<quoted> " [^"]*+ "? | ` [^`]*+ `? | \$\$ [^$\n]{0,200}+ \$\$ )
    | (?P<word> \w (?: [\w.] | -(?!-) )*+ )
    | (?P<assigns> => | := | [=:] )
    | \S"""
)
_SQL_BARE_VALUE = re.compile(r"[^\s;,()'\"]++")
_SQL_LISTS_SETTINGS = {"options", "with", "tblproperties", "credentials", "connection", "encryption"}
_SQL_HAS_SETTINGS = {"user", "role", "login", "secret", "stage", "server", "credential", "catalog"}
_SQL_ENDS_SETTINGS = {";", "select", "from", "where", "on", "and", "or", "when", "join", "update"}

# Their keys are the names of columns and tasks, which may well be `password` or `refresh_token`.
_KEYED_BY_NAME = {"fields", "columns", "columnMetrics", "column_mapping", "tasks", "taskGroups", "taskTree"}
_TASK_STATES = "tasksState"


def may_hold_secrets(data: bytes) -> bool:
    lowered = data.lower()
    for hint in _HINTS:
        if hint in lowered:
            return True
    if any(pattern.search(lowered) for pattern in _HINT_PATTERNS):
        return True
    return b"@" in data and _URL_WITH_USER.search(data) is not None


def redact(text: str) -> str:
    """Hides passwords in URLs, the values of settings with a secret's name, and private keys."""
    if not _is_suspect(text):
        return text
    text = _SECRET_SHAPES.sub(rf"\1\2\3{HIDDEN}", _without_url_passwords(text))
    return _without_url_passwords(_without_settings(text))


def without_credentials(name: str) -> str:
    """A name without its user too, since two users reach the same table."""
    name = _redact_name(name)
    return _URL_USER.sub("://", name) if "@" in name and not name.startswith(_CONTAINER_SCHEMES) else name


def redact_sql(sql: str) -> str:
    """The result still parses, and names the same columns: `a.token = b.token` holds no secret."""
    if not _is_suspect(sql):
        return sql
    parts: list[str] = []
    copied = position = 0
    # `previous` is the last token that does not assign.
    previous, follows_secret, is_assigned, in_settings = ";", False, False, False
    while token := _SQL_TOKEN.search(sql, position):
        kind = token.lastgroup
        (start, position), old = token.span(kind or 0), token[kind or 0]
        new, word = old, old.lower()
        if kind == "assigns" or (word == "by" and follows_secret):
            is_assigned = follows_secret and word != ":"
            continue
        if kind == "comment":
            new = old[:2] + redact(old[2:])
        elif kind == "text":
            new = f"'{HIDDEN}'" if follows_secret else _redact_quoted(old)
        elif kind == "quoted":
            is_column = old[0] == "`" or sql.startswith(".", position) or old[1:-1].isidentifier()
            is_secret = (follows_secret and in_settings) or (is_assigned and not is_column)
            new = f"'{HIDDEN}'" if is_secret else _redact_quoted(old)
        elif is_assigned and in_settings and (value := _SQL_BARE_VALUE.match(sql, start)):
            position, new = value.end(), f"'{HIDDEN}'"
        if new != old:
            parts += sql[copied:start], new
            copied = position
        if kind == "comment":
            continue
        follows_secret = new == old and (word == "identified" or _names_secret(old.strip("'\"`")))
        in_settings = word not in _SQL_ENDS_SETTINGS and (in_settings or _starts_settings(previous, word))
        previous, is_assigned = word, False
    return "".join(parts) + sql[copied:]


def redact_event(value: Any, key: str = "", *, is_secret: bool = False) -> Any:
    """A copy to store, from which the same lineage follows. `key` is the one that holds the value."""
    if isinstance(value, str):
        return HIDDEN if is_secret and value else redact(value)
    if isinstance(value, list):
        return [
            redact_event(item, key, is_secret=is_secret or _is_secret_option(before))
            for before, item in zip([None, *value], value, strict=False)
        ]
    if not isinstance(value, dict):
        return value
    return {
        _without_url_passwords(name): _redact_member(value, key, name, is_secret=is_secret) for name in value
    }


def redact_json(value: object) -> object:
    """For a page. An event that an earlier release stored may still hold its secrets."""
    return _storable_json(redact_event(value))


def _is_suspect(text: str) -> bool:
    return may_hold_secrets(text.encode(errors="replace"))


def _without_url_passwords(text: str) -> str:
    if "@" not in text:
        return text
    return _ORACLE_CREDENTIALS.sub("oracle:thin:", _URL_CREDENTIALS.sub("://", text))


def _without_settings(text: str) -> str:
    parts: list[str] = []
    copied = 0
    for setting in _settings_in(text):
        if setting.start() < copied or _is_partition(setting):
            continue
        if (value := _SETTING_VALUE.match(text, setting.end())) and value[0] != value["unclosed"]:
            quote = value["quote"] or value["escaped"] or ""
            parts += text[copied : value.start()], quote or value["unclosed"], HIDDEN, quote
            copied = value.end()
    return "".join(parts) + text[copied:]


def _settings_in(text: str) -> Iterator[re.Match[str]]:
    for start in range(0, len(text), _STRETCH):
        end = start + _STRETCH
        if _is_suspect(text[start : end + _LONGEST_SETTING]):
            found = _SECRET_SETTING.finditer(text, start, end + _LONGEST_SETTING)
            yield from (setting for setting in found if setting.start() < end)


def _is_partition(setting: re.Match[str]) -> bool:
    name, start = setting[0], setting.start()
    is_folder = name.endswith("=") and _FOLDER.search(setting.string, max(0, start - 40), start)
    return bool(is_folder) and not _PASSWORD.search(name)


def _redact_name(name: str) -> str:
    name = _without_url_passwords(name)
    return redact(name) if "=" in name and not _PARTITIONED_PATH.fullmatch(name) else name


def _redact_quoted(quoted: str) -> str:
    """A connection string is often one SQL literal."""
    quote = quoted[0]
    closing = quote if quoted[1:].endswith(quote) else ""
    inner = quoted[1:].removesuffix(closing)
    if quote != "'" or "\\'" in inner:
        return quote + redact(inner) + closing
    hidden = redact(plain := inner.replace("''", "'"))
    return quoted if hidden == plain else quote + hidden.replace("'", "''") + closing


def _starts_settings(previous: str, word: str) -> bool:
    """From here on, a bare or double-quoted value is no column."""
    if previous in ("create", "alter", "replace", "persistent"):
        return word in _SQL_HAS_SETTINGS
    if word == "(":
        return previous in _SQL_LISTS_SETTINGS
    return word == "identified" or (previous, word) == (";", "set")


def _redact_member(owner: dict[str, Any], owner_key: str, key: str, *, is_secret: bool) -> Any:
    value = owner[key]
    if isinstance(value, str):
        if key in ("namespace", "name") and "namespace" in owner:
            return _redact_name(value)
        if (owner_key, key) == ("sql", "query"):
            return redact_sql(value)
    if key == "value" and isinstance(label := owner.get("name") or owner.get("key"), str):
        key = label
    if isinstance(value, str):
        is_secret = is_secret or (owner_key != _TASK_STATES and _mentions_secret(key))
    elif owner_key not in _KEYED_BY_NAME and _names_secret(key):
        if type(value) is int and _PASSWORD.search(key):
            return HIDDEN
        is_secret = True
    return redact_event(value, key, is_secret=is_secret)


def _is_secret_option(argument: object) -> bool:
    return (
        isinstance(argument, str) and argument[:2] == "--" and "=" not in argument and _names_secret(argument)
    )


def _names_secret(name: str) -> bool:
    return _judged(name[-_LONGEST_KEY:])[0]


def _mentions_secret(name: str) -> bool:
    """Also such as API_KEY_PROD, but not secret_name."""
    return any(_judged(name[-_LONGEST_KEY:]))


@lru_cache(maxsize=8192)
def _judged(name: str) -> tuple[bool, bool]:
    if not _is_suspect(name):
        return False, False
    mentions = _HAS_SECRET_WORD.search(name) and not _ABOUT_A_SECRET.search(name)
    return bool(_ENDS_IN_SECRET.search(name)), bool(mentions)


def _storable_json(value: object) -> object:
    if isinstance(value, dict):
        return {storable(key): _storable_json(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_storable_json(item) for item in value]
    return storable(value) if isinstance(value, str) else value
