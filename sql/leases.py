"""A lease on each piece of work. It stands while its holder is alive, and only its holder can commit.

Every replica works out the same shares from the same facts.
"""

import json
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from sqlalchemy import Connection, func, select, update

from sql.columns import store_time
from sql.members import FORGOTTEN_AFTER, LASTS, Duty, Member, living
from sql.schema.serving import leases, members
from sql.store import Store
from sql.upserts import insert_new

_lease = leases.c


class LeaseLostError(Exception):
    """The work has passed to another replica. Nothing of this transaction was written."""


@dataclass(frozen=True)
class Offer:
    member: str
    # Later for a newer config, and equal for all that have one config.
    rank: tuple[datetime, int]
    # What is dearest to move comes first.
    work: Sequence[str]


class LeasedStore(Store):
    """The store for one term of one lease."""

    def __init__(self, store: Store, name: str, term: int) -> None:
        vars(self).update(vars(store))
        self.name, self.term = name, term
        # Long work looks at this, to stop at a point where nothing need be repeated.
        self.is_ending = False

    @contextmanager
    def write(self) -> Iterator[Connection]:
        ours = select(_lease.name).where(_lease.name == self.name, _lease.term == self.term)
        with super().write() as connection:
            # The row stays locked until the commit, so the lease cannot change hands in between.
            if connection.scalar(ours.with_for_update(read=True)) is None:
                raise LeaseLostError(self.name)
            yield connection


class Leases:
    def __init__(self, store: Store, server: str) -> None:
        self._store, self._member = store, Member(store, server, Duty.MONITORS)
        self._turn = threading.Lock()
        self._config: tuple[int, datetime] | None = None
        self._has_left = False
        self._held: dict[str, LeasedStore] = {}
        self._good_until = 0.0
        self._using = threading.Lock()
        self._in_use: list[LeasedStore] = []
        # Whether another replica has a newer config, and since when none such has been seen.
        self.is_superseded = False
        self._newer_gone_at: datetime | None = None

    def usable(self) -> dict[str, LeasedStore]:
        """None after a pause of ours, until the store has said what we still hold."""
        is_fresh = self._store.path or time.monotonic() < self._good_until
        return {name: store for name, store in self._held.items() if is_fresh and not store.is_ending}

    @contextmanager
    def use(self, name: str) -> Iterator[LeasedStore | None]:
        """A lease is not handed on just to even out the load while it is in use."""
        with self._using:
            if store := self.usable().get(name):
                self._in_use.append(store)
        try:
            yield store
        finally:
            with self._using:
                if store:
                    self._in_use.remove(store)

    def renew(self, config_key: int, work: Sequence[str], lasting: Collection[str] = ()) -> None:
        """Takes our share of `work`. Under a config that is superseded, only the `lasting` goes on."""
        with self._turn:
            if self._has_left:
                return
            self._member.unblock()
            good_until = time.monotonic() + LASTS.total_seconds()
            with self._member.store.write() as connection:
                now = store_time(connection)
                dates = self._config_dates(connection, config_key, now)
                since = dates[config_key]
                others = [] if self._store.path else _offers(connection, self._member.id, dates)
                self._weigh_config((since, config_key), others, now)
                work = [name for name in work if name in lasting or not self.is_superseded]
                self._member.renew(
                    connection, now, config_key=config_key, configured_at=since, offers=json.dumps(work)
                )
                terms = self._settle(connection, Offer(self._member.id, (since, config_key), work), others)
            self._config = config_key, since
            if not self._has_left:
                self._hold(terms)
                self._good_until = good_until

    def wind_down(self) -> None:
        """No work starts after this. What is under way may still commit."""
        self._has_left = True
        self._hold({})

    def release(self) -> None:
        self.wind_down()
        with self._turn:
            self._member.leave()
        self._member.store.close()

    def _weigh_config(self, rank: tuple[datetime, int], others: Sequence[Offer], now: datetime) -> None:
        """An old config comes back only after a wait, since the newer may just be reconnecting."""
        if any(other.rank > rank for other in others):
            self.is_superseded, self._newer_gone_at = True, None
        elif self.is_superseded and self._config == (rank[1], rank[0]):
            self._newer_gone_at = self._newer_gone_at or now
            self.is_superseded = now - self._newer_gone_at < LASTS
        else:
            self.is_superseded = False

    def _config_dates(self, connection: Connection, own_key: int, now: datetime) -> dict[int, datetime]:
        """When the first replica took up each config, so that restarting an old one does not make it new."""
        key, is_recent = members.c.config_key, members.c.expires_at > now - FORGOTTEN_AFTER
        first = select(key, func.min(members.c.configured_at)).where(key.is_not(None), is_recent)
        dates = {row[0]: row[1] for row in connection.execute(first.group_by(key))}
        remembered = self._config[1] if self._config and self._config[0] == own_key else now
        return dates | {own_key: min(remembered, dates.get(own_key, now))}

    def _settle(self, connection: Connection, own: Offer, others: Sequence[Offer]) -> dict[str, int]:
        rows = {row.name: row for row in connection.execute(select(leases))}
        shares = share_out([own, *others], {name: row.holder for name, row in rows.items()})
        alive, terms = {other.member for other in others}, {}
        for name in sorted({*own.work, *rows}):
            row, is_our_share = rows.get(name), shares.get(name) == own.member
            if row is None:
                if is_our_share:
                    insert_new(connection, leases, [{"name": name, "holder": None, "term": 0}])
                    terms[name] = _pass_on(connection, name, 0, own.member)
            elif row.holder != own.member:
                if is_our_share and row.holder not in alive:
                    terms[name] = _pass_on(connection, name, row.term, own.member)
            elif is_our_share or not (
                self._can_let_go(name, own) and _pass_on(connection, name, row.term, None)
            ):
                terms[name] = row.term
        for name, store in self._held.items():
            store.is_ending = shares.get(name) != own.member
        return {name: term for name, term in terms.items() if term}

    def _can_let_go(self, name: str, own: Offer) -> bool:
        with self._using:
            if store := self._held.get(name):
                store.is_ending = True
            return name not in own.work or store not in self._in_use

    def _hold(self, terms: dict[str, int]) -> None:
        kept = {name: store for name, store in self._held.items() if terms.get(name) == store.term}
        for name in self._held.keys() - kept.keys():
            self._held[name].is_ending = True
        self._held = {name: kept.get(name) or LeasedStore(self._store, name, terms[name]) for name in terms}


def share_out(offers: Sequence[Offer], holders: Mapping[str, str | None]) -> dict[str, str]:
    """Each piece goes to the newest config that has it, evenly, and stays where it is if it can."""
    offers = sorted(offers, key=lambda offer: (offer.rank, offer.member), reverse=True)
    able: dict[str, list[Offer]] = {}
    for offer in offers:
        for name in offer.work:
            if name not in able or able[name][0].rank == offer.rank:
                able.setdefault(name, []).append(offer)
    shares: dict[str, str] = {}
    load: Counter[str] = Counter()
    for name, candidates in able.items():
        for offer in candidates:
            fair = ceil(len(offer.work) / len(candidates))
            if offer.member == holders.get(name) and load[offer.member] < fair:
                shares[name] = offer.member
                load[offer.member] += 1
    for name, candidates in able.items():
        if name not in shares:
            shares[name] = min((candidate.member for candidate in candidates), key=load.__getitem__)
            load[shares[name]] += 1
    return shares


def _offers(connection: Connection, own_id: str, dates: dict[int, datetime]) -> list[Offer]:
    return [
        Offer(row.id, (dates.get(row.config_key, row.configured_at), row.config_key), json.loads(row.offers))
        for row in living(connection)
        if row.duty == Duty.MONITORS and row.id != own_id
    ]


def _pass_on(connection: Connection, name: str, term: int, holder: str | None) -> int:
    """The new term, or 0 if another came first or the holder is still writing."""
    free = select(_lease.name).where(_lease.name == name, _lease.term == term)
    change = update(leases).where(_lease.name.in_(free.with_for_update(skip_locked=True)))
    return term + 1 if connection.execute(change.values(holder=holder, term=term + 1)).rowcount else 0
