"""The contract editor. Whatever goes wrong, its answer holds the text that was sent."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response

from collector import clock
from collector.api.replies import status_for
from collector.api.state import CurrentApp, Person
from collector.operations.contracts import Contracts
from collector.web.editor.fields import KINDS
from collector.web.editor.form import apply_form, form_of
from collector.web.editor.review import EditorText, EditReview, begun_from, review
from collector.web.rendering import redirect, render
from lineage.text import storable
from monitors.checks.history import CheckResults
from monitors.contracts.git import Proposal
from monitors.contracts.importers.dbt import draft_from_dbt
from monitors.contracts.importers.draft import contract_text, id_for
from monitors.contracts.importers.table import draft_from_table
from sql.errors import ConflictError, InputError, StoreUnavailableError

router = APIRouter()

# The form has about six for each column.
MOST_FIELDS = 50_000
BLANK = """\
apiVersion: v3.1.0
kind: DataContract
id: new_contract
version: 1.0.0
status: active
"""


async def _sent(request: Request) -> dict[str, str]:
    form = await request.form(max_fields=MOST_FIELDS, max_files=0, max_part_size=2**23)
    return {key: storable(str(value)).replace("\r\n", "\n") for key, value in form.multi_items()}


@dataclass
class Editor:
    known: Contracts
    draft: EditorText
    tab: str = "form"
    status: int = 200
    problem: str | None = None
    preview: CheckResults | None = None
    proposal: Proposal | None = None
    # A rule that was just added, and is shown unfolded.
    added: frozenset[str] = frozenset()

    def take(self, sent: Mapping[str, str], action: str) -> None:
        if self.tab == "form":
            before = self._items()
            self.draft = replace(self.draft, text=apply_form(self.draft.text, sent, action))
            self.added = self._items() - before
        if action in ("form", "yaml"):
            self.tab = action
        elif action == "import":
            self._import(sent.get("dbt", ""), sent.get("dbt-schema", "").strip() or None)
        # Enter presses "check", whichever field it is typed in.
        elif action == "draft" or (action == "check" and sent.get("table", "").strip()):
            self._draft_from(sent.get("table", "").strip(), sent.get("warehouse", ""))
        elif action == "preview" and self.known.lint(self.draft.text).ok:
            self.preview = self.known.preview(self.draft.text)
        elif action in ("merge", "replace"):
            self._catch_up(action, sent.get("theirs", ""))

    def ready(self, sent: Mapping[str, str], *, is_proposal: bool) -> EditReview:
        found = review(self.known, self.draft)
        if not found.lint.ok:
            raise InputError("Nothing was saved. Correct the errors below first.")
        if found.conflict:
            raise ConflictError(
                f"Nothing was saved: {found.conflict.theirs.ref} came first. Your text is kept."
            )
        if found.renamed and (is_proposal or found.is_merely_copied) and not sent.get("copy"):
            raise InputError(
                f"Nothing was saved: {found.renamed.id} would go on being monitored beside {found.lint.id}. "
                "Change the id back, or tick to keep both."
            )
        # A proposal is reviewed anyway.
        if found.consent and found.consent != sent.get("consent") and not is_proposal:
            raise InputError("Nothing was saved. Read the breaking changes below, and tick to accept them.")
        return found

    def page(self, request: Request, sent: Mapping[str, str]) -> Response:
        form = None
        if self.tab == "form":
            with suppress(InputError):
                form = form_of(self.draft.text)
        return render(
            request,
            "contract_editor",
            status=self.status,
            editor=self,
            form=form,
            review=review(self.known, self.draft),
            sent=sent,
            kinds=KINDS,
            warehouses=list(self.known.app.config.warehouses),
            can_propose=self.known.can_propose,
        )

    def _items(self) -> frozenset[str]:
        return frozenset(item.key for item in form_of(self.draft.text).items())

    def _draft_from(self, table: str, name: str) -> None:
        warehouses = self.known.app.config.warehouses
        if not table or name not in warehouses:
            raise InputError("Name the table to draft from, and its warehouse.")
        found = draft_from_table(table, name, warehouses[name], clock.now(), scan=True)
        text = contract_text(found.name, [found], f"{table} in the warehouse {name}", name)
        self.draft = replace(self.draft, text=text)

    def _import(self, text: str, schema: str | None) -> None:
        if not text.strip():
            raise InputError("Choose dbt's schema.yml, or paste its text.")
        tables = [draft for draft in draft_from_dbt({"schema.yml": text.encode()}, [], schema) if draft.entry]
        if not tables:
            raise InputError("None of its models has a table, so there is nothing to draft.")
        self.draft = replace(self.draft, text=contract_text(id_for(tables), tables, "dbt's schema.yml", None))

    def _catch_up(self, action: str, seen: str) -> None:
        if not (conflict := review(self.known, self.draft).conflict):
            return
        theirs, text = conflict.theirs, conflict.merged if action == "merge" else self.draft.text
        if theirs.ref != seen or text is None:
            raise ConflictError(f"It has changed again, and is now {theirs.ref}. Your text is kept.")
        self.draft = begun_from(text, theirs)


@router.get("/contract-editor")
def open_editor(request: Request, app: CurrentApp, id: str = "") -> Response:
    known = Contracts(app)
    if not id:
        return Editor(known, EditorText(BLANK, "", 0)).page(request, {})
    # From a pin, saving restores that version as the newest.
    found = known.find(id)
    newest = app.catalog.entries[found.id].version or found
    return Editor(known, begun_from(found.text, newest)).page(request, {})


@router.post("/contract-editor")
def edit(
    request: Request, app: CurrentApp, person: Person, sent: Annotated[dict[str, str], Depends(_sent)]
) -> Response:
    base, action, note = sent.get("base", ""), sent.get("action", ""), sent.get("note", "").strip() or None
    version = int(base[:9]) if base.isdecimal() else 0
    draft = EditorText(sent.get("text", ""), sent.get("began", ""), version, sent.get("original", ""))
    editor = Editor(Contracts(app), draft, sent.get("tab", "yaml"))
    try:
        editor.take(sent, action)
        if action == "propose":
            editor.ready(sent, is_proposal=True)
            editor.proposal = editor.known.propose(
                editor.draft.text, by=person, note=note, original=editor.draft.original
            )
        elif action == "save":
            found = editor.ready(sent, is_proposal=False)
            saved = editor.known.save(editor.draft.text, found.base, by=person, note=note)
            if found.renamed and not sent.get("copy"):
                editor.known.retire(found.renamed.id, by=person, note=f"Renamed to {saved.contract.id}.")
            outcome = "saved" if saved.created else "unchanged"
            return redirect(request, f"contract?{urlencode({'id': saved.contract.id, outcome: 1})}")
    except (InputError, StoreUnavailableError) as error:
        editor.problem, editor.status = str(error), status_for(error)
    return editor.page(request, sent)
