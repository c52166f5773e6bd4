"""How statuses, times and numbers read on a page."""

import json

# Each tone has a sign too, so that colour is never the only clue.
SIGNS = {"good": "✓", "bad": "✕", "warn": "!", "busy": "▸", "none": "?"}
TONES = {
    "good": ("healthy", "succeeded", "pass", "ok", "resolved", "reviewed", "sent"),
    "bad": ("broken", "failed", "fail", "lost", "page", "missed", "open", "spent"),
    "warn": ("at_risk", "warn", "retrying", "blocked", "skipped", "marked_success", "error", "stalled"),
    "busy": ("running", "pending", "acknowledged", "mitigated"),
}


def tone(status: str | None) -> str:
    return next((name for name, statuses in TONES.items() if status in statuses), "none")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    """Never rounded up to 100%, which would hide a failure."""
    shown = min(share, 0.9999) if share < 1 else share
    return f"{shown * 100:.2f}".rstrip("0").rstrip(".") + "%"


def is_web_link(text: str | None) -> bool:
    return (text or "").lower().startswith(("http://", "https://"))


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def spaced(name: str) -> str:
    """mustBeLessThan reads as "must be less than"."""
    return "".join(f" {each.lower()}" if each.isupper() else each for each in name)
