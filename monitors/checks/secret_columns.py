"""Tells from its name alone that a column holds a credential, or a card, account or identity number.

The rules for settings in `lineage.secrets` do not fit: they also weigh the value, and to them `account_key`
is a secret, which in a warehouse it hardly ever is.
"""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

# These read a name as lower-case words, each with an underscore on both sides.
_SECRET = re.compile(
    r"""(?x) passw(?:or)?d(?!less) | pass_?(?:phrase|code|key) | pwd | secret(?!ar|ion|ed|ive|or)
    | (?: db | pg | sql | user | admin | auth | smtp | ftp | proxy | store ) _?pass_
    | (?: api | access | auth | priv(?:ate)? | encryption | decryption | fernet | signing | symmetric
        | app | ssh | aes | hmac | licen[cs]e | master | recovery
        | (?:storage|service|azure)_?account | apim_?subscription ) _?key(?!word)
    | (?: access | refresh | auth | api | bearer | session | reset | csrf ) _?token
    | (?: session | auth ) _?cookie | auth_?header | webhook_?url | (?: github | gitlab ) _pat_
    | key_?material | (?: security | challenge | recovery ) _?answer | maiden_?name
    | (?: recovery | backup | security | verification | reset | access | auth | mfa | _fa | one_?time ) _?code
    | (?: seed | recovery ) _?phrase | (?: wallet | mfa | _fa ) _?(?:seed|mnemonic) | connection_?string
    | (?: (?<!score)card | _cc | (?:bank|primary)_?account ) _?(?:number|num|no_)
    | card_ (?: pan_ | verification_value ) | social_?(?:security|insurance)_?(?:num|no_)
    | (?: passport | drivers?_licen[cs]e ) _?(?:number|num|no_) | _(?: national | tax | taxpayer ) _?id_
    | _(?: pw | [th]?otp | jwt | cvv | cvc | ssn | iban ) _
    """
)
# Also ordinary words, as in `token_symbol`. They count where the name ends in them, or in how they are kept.
_SECRET_AT_THE_END = re.compile(
    r"""(?x) (?: token | credentials? | cookie | authorization | _pin | _credit_card | _social_security
      | _pass(?=_hash) )
    (?: _ (?: value | hash(?:ed)? | digest | sha | enc(?:rypted)? | plain(?:text)? | raw | text
        | string | json | blob | data | header | code | number | prod | old | new ) )* _\Z"""
)
# What follows or precedes a secret's name in a column that only tells about it.
_ABOUT = re.compile(
    r"""(?x) (?: \A | _ ) (?: id | name | type | kind | count | at | on | by | date | time | timestamp | ts
    | utc | days | age | length | strength | status | result | check | flag | enabled | required | verified
    | valid | set | sent | used | changed | updated | created | expired | expires | expiry | expiration
    | attempts | policy | algorithm | method | country | provider | backend | scopes? | version | arn | file
    | path | column | requested | issuer | channel | level ) _\Z"""
)
_FLAG_OR_COUNT = re.compile(r"\A_(?:is|has|num|n|count|must|requires?|needs)_|_per_|_days_since_")


@lru_cache(maxsize=8192)
def is_secret_column(name: str) -> bool:
    words = f"_{'_'.join(_WORD.findall(name))}_".lower()
    if _FLAG_OR_COUNT.search(words):
        return False
    return bool(_SECRET_AT_THE_END.search(words)) or any(
        not _ABOUT.search(words[found.end() :]) for found in _SECRET.finditer(words)
    )
