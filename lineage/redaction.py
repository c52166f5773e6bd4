"""Keeps passwords and keys out of what is stored and shown: in prose, in code, in names, in SQL and in JSON.

Each pattern's scan is bounded, or ends where the next could begin, so the time is linear in the text.
"""

import re
import string
from collections.abc import Iterator
from typing import Any

from lineage.secrets import (
    BETWEEN_ARGUMENTS,
    CALLS_AND_TOKENS,
    COMMANDS,
    PLACES_AND_SHAPES,
    Hide,
    Rule,
    hides,
    in_doubt,
    is_suspect,
    level_of,
    names_secret,
)
from lineage.text import storable

HIDDEN = "***"
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_REFERENCE = re.compile(r"\$[A-Z_]+\Z|\$[{(]|\{\{")

_URL_CREDENTIALS = re.compile(
    r"""(?x) :// (?:
      [^\s/@:"]{0,200}+ : (?! \d++ [;?] [\w.]{1,50} = ) (?: [^\s/"] | "(?![,:}\]]) ){0,4000} @
    | [^\s/@:\["]{1,200}+ : (?! \d*+ [/?;,"'] ) (?: (?!://) [^\s@"] ){1,500}+ @  # It may hold a slash.
    | (?: (?<=http://) | (?<=https://) ) (?: [\w-]{32,500}+ | (?=[\w-]{0,31}\d) [\w-]{12,31}+ ) @  # A token.
    )++"""
)
_ORACLE_CREDENTIALS = re.compile(r"oracle:thin:(?:(?!oracle:thin:)[^\s@]){1,500}+(?=@)")
_URL_USER = re.compile(r"://[^/]*@")

# The end of what may be a secret's name, and the gap between it and a value.
_SETTING = re.compile(
    r"""(?aix) (?=[acikpstu])
    (?P<stem> pass | pw | pat | secret | token | key | credential | auth | cookie | signature | sas\.
      | user\.info | identified (?:\ with\ \w{1,40})? \ by ) (?P<rest> [\w.-]{0,120}+ )
    (?: \\{0,3} ["']? \]? [ \t]{0,20}+
        (?: (?: :\ ? [a-z]{0,9} \[? str (?:ing)? \]? (?:\ \|\ None)? \ ? )? (?P<equals> => | -> | :?=(?!=) )
          | (?P<colon> :(?!:) ) ) [ \t]{0,20}+ (?: \\\r?\n \s{0,40} )? (?: [rbu](?=["']) )?
      | \\{0,3} ["'] ,? \s{0,40}+ \\{0,3} ["']? (?:value|default) \\{0,3} ["']? \ ? [:=] \ ?
      | \\{0,3} ["'] (?P<comma> , ) \s{0,40}+ (?= \\{0,3} ["'] [^"']{4} )
      | (?P<tag> > | </(?:name|key)> \s{0,40}+ <(?:value|string)> ) (?= [^<\n]{1,4000}+ </ )
      | (?P<space> [ ]{1,3}+ (?: \\\r?\n \s{0,40}+ )? ) (?!-) )"""
)
_SETTING_VALUE = re.compile(
    r"""(?x)
      (?P<quote>["']) (?: (?!(?P=quote)) [^\\\n] | \\. | (?P=quote){2} )*+ (?P=quote)
    | (?P<escaped>\\{1,3}["']) (?: (?!(?P=escaped)) . ){0,4000}+ (?P=escaped)
    | (?P<unclosed>["']?) (?: \{ [^{}]{0,200} \} | (?! [(\[{] ["'{] ) ) (?: [^\s;&,'"\\] | \\(?![\\"']) )*+"""
)
_ELEMENT_TEXT = re.compile(r"[^<]*")
_CODE = re.compile(r"[A-Za-z_.]{1,100}[(\[]|(?:None|null|[Tt]rue|[Ff]alse)\b(?![^\s,;)}])")
_MORE_WORDS = re.compile(r"[A-Za-z]+,? [A-Za-z\"'(]")
_AFTER_WORD = re.compile(r"[A-Za-z] \Z")
_AFTER_CONDITION = re.compile(r"(?i)\b(?:where|and|or|on|when|having)\s+\Z")
_AFTER_SETTER = re.compile(
    r"(?i)(?:option|conf|config|env|\bset|\.get|default|property|\.put)\(\s*\\*[\"']\Z"
)
# Settings are looked for a stretch at a time: most hold no hint, and one long search would stall all threads.
_STRETCH, _LONGEST_SETTING = 2000, 250

# Folders such as token=eth are partitions, and hiding their values would merge different datasets.
_PARTITIONED_PATH = re.compile(r"(?i)(?!.*(?:passw|pwd))[^?;&,'\"\s]*")
# Azure puts the container, not a user, before the @.
_CONTAINER_SCHEMES = ("abfs", "wasb")

_SQL_TOKEN = re.compile(
    r"""(?xs)
      (?P<comment> --[^\n]*+ | /\* (?: [^*]++ | \*(?!/) )*+ )
    | [eEnN]? (?P<text> '\\'(?![\w']) | ' (?: [^'\\]++ | \\. | '' )*+ '? )
    | (?P<quoted> " [^"]*+ "? | ` [^`]*+ `? | \$\$ [^$\n]{0,200}+ \$\$ )
    | (?P<word> \w (?: [\w.] | -(?!-) )*+ )
    | (?P<assigns> => | := | [=:] )
    # Rows of plain values are one token.
    | , (?: [\s,()\d.]++ | (?: null | NULL | '[\w ./]*+' | '[\d :.+TZ-]++' ) (?=\s*+[,)]) ){0,2000}+
    | \S"""
)
_SQL_BARE_VALUE = re.compile(r"[^\s;,()'\"]++")
_SQL_LISTS_SETTINGS = {"options", "with", "tblproperties", "credentials", "connection", "encryption"}
_SQL_HAS_SETTINGS = {"user", "role", "login", "secret", "stage", "server", "credential", "catalog"}
_SQL_ENDS_SETTINGS = {";", "select", "from", "where", "on", "and", "or", "when", "join", "update"}

# Their keys are the names of columns and tasks, which may well be `password` or `refresh_token`.
_KEYED_BY_NAME = {"fields", "columns", "columnMetrics", "column_mapping", "tasks", "taskGroups", "taskTree"}
_TASK_STATES = "tasksState"


def redact(text: str) -> str:
    if not is_suspect(text):
        return text
    text = _apply(PLACES_AND_SHAPES, _without_url_passwords(text))
    return _without_url_passwords(_without_settings(text))


def without_credentials(name: str) -> str:
    """A name without its user too, since two users reach the same table."""
    name = _redact_name(name)
    return _URL_USER.sub("://", name) if "@" in name and not name.startswith(_CONTAINER_SCHEMES) else name


def redact_sql(sql: str) -> str:
    """The result still parses, and names the same columns: `a.token = b.token` holds no secret."""
    if not is_suspect(sql):
        return sql
    sql = _apply(CALLS_AND_TOKENS, sql)
    parts: list[str] = []
    copied = position = 0
    # `previous` is the last token that does not assign, and `hide` is what its name calls for.
    previous, hide, is_assigned, in_settings = ";", Hide.NEVER, False, False
    while token := _SQL_TOKEN.search(sql, position):
        kind = token.lastgroup
        (start, position), old = token.span(kind or 0), token[kind or 0]
        new, word = old, old.lower()
        if kind == "assigns" or (hide and word == "by"):
            is_assigned = bool(hide) and word != ":"
            continue
        if kind == "comment":
            new = old[:2] + redact(old[2:])
        elif kind in ("text", "quoted"):
            is_column = old[0] == "`" or sql.startswith(".", position) or old[1:-1].isidentifier()
            is_value = kind == "text" or in_settings or old[0] == "$" or (is_assigned and not is_column)
            # Outside settings, `token = 'ETH'` compares a column.
            level = in_doubt(hide) if (is_assigned or previous == "token") and not in_settings else hide
            new = f"'{HIDDEN}'" if is_value and hides(level, old[1:-1]) else _redact_quoted(old)
        elif is_assigned and in_settings and (value := _SQL_BARE_VALUE.match(sql, start)):
            position, new = (value.end(), f"'{HIDDEN}'") if hides(hide, value[0]) else (position, old)
        if new != old:
            parts += sql[copied:start], new
            copied = position
        if kind == "comment":
            continue
        in_settings = word not in _SQL_ENDS_SETTINGS and (in_settings or _starts_settings(previous, word))
        hide = _level_in_sql(old, in_settings=in_settings) if kind and new == old else Hide.NEVER
        previous, is_assigned = word, False
    return "".join(parts) + sql[copied:]


def redact_event(value: Any, key: str = "", *, is_secret: bool = False) -> Any:
    """A copy to store, from which the same lineage follows. `key` is the one that holds the value."""
    if isinstance(value, str):
        return HIDDEN if is_secret and value else redact(value)
    if isinstance(value, list):
        items = _without_command_passwords(value)
        return [
            redact_event(item, key, is_secret=is_secret or _is_value_of(before, item))
            for before, item in zip([None, *items], items, strict=False)
        ]
    if not isinstance(value, dict):
        return value
    return {
        _without_url_passwords(name): _redact_member(value, key, name, is_secret=is_secret) for name in value
    }


def redact_json(value: object) -> object:
    """For a page. An event that an earlier release stored may still hold its secrets."""
    return _storable_json(redact_event(value))


def _apply(rules: tuple[Rule, ...], text: str) -> str:
    lowered = text.lower()
    for hints, pattern in rules:
        if any(map(lowered.__contains__, hints)):
            text = pattern.sub(_without_secret_group, text)
    return text


def _without_secret_group(match: re.Match[str]) -> str:
    secret, text = match["secret"], match.string
    quote = secret[0] if secret.startswith(("'", '"')) else ""
    if _REFERENCE.match(secret.strip(quote)):
        return match[0]
    before, after = text[match.start() : match.start("secret")], text[match.end("secret") : match.end()]
    return f"{before}{quote}{HIDDEN}{quote}{after}"


def _without_url_passwords(text: str) -> str:
    if "@" not in text:
        return text
    return _ORACLE_CREDENTIALS.sub("oracle:thin:", _URL_CREDENTIALS.sub("://", text))


def _without_settings(text: str) -> str:
    parts: list[str] = []
    copied = 0
    for setting in _settings_in(text):
        if setting.start() < copied or not (hide := _level_in_text(setting)):
            continue
        value = (_ELEMENT_TEXT if setting["tag"] else _SETTING_VALUE).match(text, setting.end())
        if not value:
            continue
        quotes = value.groupdict()
        closing = quotes.get("quote") or quotes.get("escaped") or ""
        opening = closing or quotes.get("unclosed") or ""
        content = value[0][len(opening) : len(value[0]) - len(closing)]
        is_code = _REFERENCE.match(content) or (not opening and _CODE.match(text, value.start()))
        if content and not is_code and hides(hide, content):
            parts += text[copied : value.start()], opening, HIDDEN, closing
            copied = value.end()
    return "".join(parts) + text[copied:]


def _settings_in(text: str) -> Iterator[re.Match[str]]:
    for start in range(0, len(text), _STRETCH):
        end = start + _STRETCH
        if is_suspect(text[max(0, start - 20) : end + _LONGEST_SETTING]):
            found = _SETTING.finditer(text, start, end + _LONGEST_SETTING)
            yield from (setting for setting in found if setting.start() < end)


def _level_in_text(setting: re.Match[str]) -> Hide:
    """A name such as `token` is also a word of error messages, a column and a folder."""
    text, start = setting.string, setting.start()
    head = text[max(0, start - 100) : start]
    before = head.rstrip(_NAME_CHARACTERS)
    name = head[len(before) :] + setting["stem"] + setting["rest"]
    hide, before = level_of(name), before[-30:]
    if not hide or name.startswith("--"):
        return hide if names_secret(name) else min(hide, Hide.UNLESS_WORD)
    if setting["comma"]:
        return hide if _AFTER_SETTER.search(before) else min(hide, Hide.IF_RANDOM)
    if setting["space"]:
        is_keyword = name.lower() != "token" and names_secret(name) and text.startswith("'", setting.end())
        return hide if is_keyword else Hide.IF_RANDOM if names_secret(name) else Hide.NEVER
    if setting["colon"] and not before.endswith(("'", '"')):
        if _MORE_WORDS.match(text, setting.end(), setting.end() + 50):
            return Hide.NEVER
        return in_doubt(hide) if _AFTER_WORD.search(before) else hide
    if setting["equals"] and before.endswith("/") and hide is not Hide.ALWAYS:
        return Hide.NEVER
    return in_doubt(hide) if _AFTER_CONDITION.search(before) else hide


def _level_in_sql(token: str, *, in_settings: bool) -> Hide:
    name = token.strip("'\"`")
    hide = level_of(name)
    # A surrogate key looks as random as any secret.
    return hide if names_secret(name) else min(hide, Hide.UNLESS_WORD) if in_settings else Hide.NEVER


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
        is_secret = is_secret or (owner_key != _TASK_STATES and hides(level_of(key), value))
    elif owner_key not in _KEYED_BY_NAME and names_secret(key):
        if type(value) is int and level_of(key) is Hide.ALWAYS:
            return HIDDEN
        is_secret = True
    return redact_event(value, key, is_secret=is_secret)


def _without_command_passwords(items: list[Any]) -> list[Any]:
    if not all(isinstance(item, str) for item in items) or not any(item[:1] == "-" for item in items):
        return items
    cleaned = _apply(COMMANDS, BETWEEN_ARGUMENTS.join(items)).split(BETWEEN_ARGUMENTS)
    return cleaned if len(cleaned) == len(items) else items


def _is_value_of(before: object, item: object) -> bool:
    """In a list of arguments or a pair. A list of columns may hold `password` too."""
    if not isinstance(before, str) or not isinstance(item, str) or not names_secret(before) or "=" in before:
        return False
    return before.startswith("--") or hides(Hide.UNLESS_WORD if "." in before else Hide.IF_RANDOM, item)


def _storable_json(value: object) -> object:
    if isinstance(value, dict):
        return {storable(key): _storable_json(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_storable_json(item) for item in value]
    return storable(value) if isinstance(value, str) else value
