"""The screen of `label`: one item at a time, saved at each key."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import typer
from rich.console import Console

from eval_assets.judge import label_store
from eval_assets.judge.label_files import label_text
from eval_assets.judge.labelling import Labelling
from eval_assets.judge.labels import Item, Label, MadeBy
from eval_assets.model import Json, as_text
from eval_assets.support import terminal
from eval_assets.support.wording import clipped, count, shown

_DIGITS = "123456789"


@dataclass
class LabelQueue:
    """Shows one labeller the items in turn. Each label is saved at once, so quitting loses nothing."""

    labelling: Labelling
    labeller: str
    made_by: MadeBy
    console: Console
    _done: list[Label | None] = field(default_factory=list)
    """What each item so far got; None where it was skipped."""

    def work(self, items: Sequence[Item]) -> None:
        store, note = self.labelling.store, ""
        before = {each.item.id: each for each in self.labelling.given if each.labeller == self.labeller}
        try:
            while True:
                # The last label can be undone too, so the end is a screen of its own.
                item = items[len(self._done)] if len(self._done) < len(items) else None
                self._draw(item, len(items), note)
                key, note = typer.getchar().lower(), ""
                if key in ("q", ""):
                    break
                if key == "u" and self._done:
                    undone = self._done.pop()
                    if undone and undone.item.id in before:
                        label_store.save(store, [before[undone.item.id]])
                    elif undone:
                        label_store.remove(store, self.labeller, undone.item)
                    note = "Undone."
                elif item and key == "s":
                    self._done.append(None)
                    note = "Skipped."
                elif item and (value := self._value(item, key)) is not None:
                    label = Label(item=item, value=value, labeller=self.labeller, made_by=self.made_by)
                    label_store.save(store, [label])
                    self._done.append(label)
                    note = f"Saved: {clipped(as_text(label_text(label)), 50)}"
        except EOFError:
            pass
        finally:
            self._sum_up(len(items))

    def _draw(self, item: Item | None, total: int, note: str) -> None:
        console = self.console
        console.clear()
        if item is None:
            terminal.line(console, terminal.styled("That was the last one.", bold=True))
            keys = []
        else:
            terminal.line(console, terminal.styled(f"{len(self._done) + 1:,} of {total:,}  {item.name}", bold=True))
            for title, value in (("input", item.input), ("reference", item.reference), ("answer", item.answer)):
                if value is not None:
                    console.line()
                    terminal.passage(console, title, _readable(value), width=13)
            # The question comes last, so that a long text scrolls off the screen and not this.
            console.line()
            terminal.passage(console, "question", item.question, "inconclusive", width=13)
            if known := self._known(item):
                choices = [f"[{key}] {name}" for key, name in zip(_DIGITS, known, strict=False)]
                more = f"  and {len(known) - len(choices)} more, which Tab completes" * (len(known) > len(choices))
                terminal.passage(console, "known", "  ".join(choices) + more, width=13)
            keys = ["[t] type"] if item.kind == "expected" else ["[y] yes", "[n] no"]
            keys.append("[s] skip")
        console.line()
        keys += ["[u] undo"] * bool(self._done) + ["[q] quit"]
        terminal.line(
            console, terminal.styled("  ".join(keys), bold=True), terminal.styled(f"   as {self.labeller}", "muted")
        )
        if note:
            terminal.line(console, terminal.styled(note, "muted"))

    def _known(self, item: Item) -> list[str]:
        return self.labelling.known(item.path) if item.kind == "expected" else []

    def _value(self, item: Item, key: str) -> Json:
        if item.kind != "expected":
            return {"y": True, "n": False}.get(key)
        return self._typed(item) if key in ("t", "\r") else dict(zip(_DIGITS, self._known(item), strict=False)).get(key)

    def _typed(self, item: Item) -> Json:
        """Read an expected answer from the keyboard. None if the line is left empty."""
        import readline

        known = self._known(item)

        def complete(start: str, number: int) -> str | None:
            found = [each for each in known if each.isprintable() and each.casefold().startswith(start.casefold())]
            return found[number] if number < len(found) else None

        readline.set_completer(complete)
        readline.set_completer_delims("")
        readline.parse_and_bind("bind ^I rl_complete" if "libedit" in (readline.__doc__ or "") else "tab: complete")
        terminal.line(
            self.console, terminal.styled("Text, JSON, or fields as a=1; b=2. An empty line goes back.", "muted")
        )
        while text := input("> ").strip():
            try:
                value = self.labelling.value(item, text)
            except ValueError as error:
                terminal.line(self.console, terminal.styled(f"Not saved: {error}", "fail"))
                continue
            if not known or value in known:
                return value
            terminal.line(self.console, "That is not a known label. [y] keep it  [n] type again")
            if typer.getchar().lower() == "y":
                return value
        return None

    def _sum_up(self, total: int) -> None:
        saved = [each for each in self._done if each]
        self.console.line()
        print(f"Saved {count(len(saved), 'label')} as {self.labeller}; {total - len(saved):,} left.")
        if any(each.item.kind == "verdict" for each in saved):
            print("`eval-assets judge validate` measures the judge against the verdicts.")
        if any(each.item.kind == "expected" for each in saved):
            print("Expected answers count from the next day that is sampled.")
        if any(each.item.kind == "case" for each in saved):
            print("`eval-assets labels accept FILE --to TIER` adds the cases that were found right to a tier.")


def _readable(value: Json, indent: str = "") -> str:
    """An object as lines of `name: value`, so that the line breaks in its texts show as such."""
    if isinstance(value, dict) and value:
        parts = [(f"{key}:", each) for key, each in value.items()]
    elif isinstance(value, list) and any(isinstance(each, dict) for each in value):
        parts = [(f"{number}.", each) for number, each in enumerate(value, 1)]
    else:
        return shown(value).replace("\n", f"\n{indent}")
    return f"\n{indent}".join(
        f"{lead} {_readable(each, indent + ' ' * min(len(lead) + 1, 16))}" for lead, each in parts
    )
