"""Keeps passwords and tokens out of what is stored and shown."""

import re

from lineage.text import storable

_URL_CREDENTIALS = re.compile(
    r"""(?x)
      (?<=://) [^\s/@:]{0,200} : [^\s/]{0,500} @
    | (?<=://) [^\s/@:\[]{1,200} : (?!\d*[/?;,]) [^\s@]{1,500} @  # A password may hold a slash.
    | (?<=oracle:thin:) [^\s@]{1,500} (?=@)"""
)
_URL_USER = re.compile(r"(?<=://)[^/]*@")
_SECRET_SETTING = re.compile(
    r"""(?ix)
    (   (?: password | passwd | pwd | secret | token | signature | (?<=[?&])sig | credentials?
          | (?:api|access|account|secret|private)[_-]?key )
        ["']? \s{0,3} [=:] \s{0,3}
      | (?: password | identified \s by | credentials | secret_access_key ) \s (?=')
      | authorization ["']? \s? [=:] \s? ["']? (?: bearer | basic ) \s
    )
    ( '[^']*' | "[^"]*" | \{ [^{}]{0,200} \} | [^\s;&,'"]+ )"""
)
_SECRET_KEY = re.compile(
    r"(?i)passw|pwd|secret|token|signature|credential|authorization|(?:api|access|account|private)[_.-]?key"
)
_SECRET_HINTS = (
    "pass",
    "pwd",
    "secret",
    "token",
    "sig",
    "credential",
    "key",
    "identified",
    "authorization",
)
# Folders such as token=eth are partitions, and hiding their values would merge different datasets.
_PARTITIONED_PATH = re.compile(r"(?i)(?!.*(?:passw|pwd))[^?;&,'\"\s]*")
# Azure puts the container, not a user, before the @.
_CONTAINER_SCHEMES = ("abfs", "wasb")


def redact(text: str) -> str:
    """Hides passwords in URLs and the values of settings with a secret's name."""
    if "@" in text:
        text = _URL_CREDENTIALS.sub("", text)
    lowered = text.lower()
    if any(hint in lowered for hint in _SECRET_HINTS):
        text = _SECRET_SETTING.sub(r"\1***", text)
    return text


def without_credentials(name: str) -> str:
    """A name without its user too, since two users reach the same table."""
    if "@" in name and not name.startswith(_CONTAINER_SCHEMES):
        name = _URL_USER.sub("", _URL_CREDENTIALS.sub("", name))
    if "@" in name:
        name = _URL_CREDENTIALS.sub("", name)
    return redact(name) if "=" in name and not _PARTITIONED_PATH.fullmatch(name) else name


def redact_json(value: object) -> object:
    """Also hides all of a value whose key, or whose sibling `name`, reads like a secret's."""
    if isinstance(value, dict):
        is_secret_pair = isinstance(name := value.get("name"), str) and _SECRET_KEY.search(name)
        return {
            redact(key): "***"
            if _SECRET_KEY.search(key) or (is_secret_pair and key == "value")
            else redact_json(each)
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [redact_json(each) for each in value]
    return redact(storable(value)) if isinstance(value, str) else value
