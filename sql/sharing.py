"""Who should do which piece of work. Every replica reaches the same answer from the same facts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import ceil


@dataclass(frozen=True)
class Offer:
    member: str
    # Later for a newer config, and equal for all that have one config.
    rank: tuple[datetime, int]
    # What is dearest to move comes first.
    work: Sequence[str]


def share_out(offers: Sequence[Offer], holders: Mapping[str, str | None]) -> dict[str, str]:
    """Each piece goes to the newest config that has it, evenly, and stays where it is if it can."""
    offers = sorted(offers, key=lambda each: (each.rank, each.member), reverse=True)
    able: dict[str, list[Offer]] = {}
    for offer in offers:
        for name in offer.work:
            if name not in able or able[name][0].rank == offer.rank:
                able.setdefault(name, []).append(offer)
    shares: dict[str, str] = {}
    load: Counter[str] = Counter()
    for name, candidates in able.items():
        for each in candidates:
            fair = ceil(len(each.work) / len(candidates))
            if each.member == holders.get(name) and load[each.member] < fair:
                shares[name] = each.member
                load[each.member] += 1
    for name, candidates in able.items():
        if name not in shares:
            shares[name] = min((each.member for each in candidates), key=load.__getitem__)
            load[shares[name]] += 1
    return shares
