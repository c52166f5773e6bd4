"""What every database URL must satisfy, whether it names the store or a warehouse."""

from sqlalchemy import URL

SPLIT_PASSWORD = "has an @ in its password; write it as %40"


def splits_password(url: URL) -> bool:
    """The rest of such a password is taken for the host, which errors then quote."""
    return url.password is not None and "@" in f"{url.host}{url.database}"
