"""`import promptfoo`: makes a project out of another tool's config."""

from pathlib import Path
from typing import Annotated

import typer

from eval_assets.errors import BadInput

app = typer.Typer(name="import", help="Make a project out of another tool's config.")


@app.command()
def promptfoo(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A promptfooconfig.yaml or .json.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The project's folder.")] = Path(),
) -> None:
    """Write an evals.yaml and a dataset, and list what could not be carried over. Nothing is run or called."""
    from eval_assets.promptfoo.conversion import CONFIG_FILE, Conversion
    from eval_assets.support.wording import count, printable

    conversion = Conversion(file)
    files = {out / name: text for name, text in conversion.files().items()}
    if taken := next((path for path in files if path.exists()), None):
        raise BadInput(f"{taken} is there already. Remove it, or name another folder with --out.")
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BadInput(f"{out}: cannot be written ({error.strerror}). Name another folder with --out.") from None

    carried = conversion.carried.total()
    print(f"Wrote {' and '.join(map(str, files))}, with {count(len(conversion.rows), 'case')}.")
    print(f"Carried over {carried:,} of {count(carried + conversion.left.total(), 'assertion')}.")
    if conversion.differences:
        print(
            printable(
                "\nWhere the project differs from promptfoo:"
                + "".join(f"\n  {each}" for each in conversion.differences)
            )
        )
    if problem := _what_is_left(out / CONFIG_FILE):
        print(printable(f"\n{problem}"))
    else:
        print("\nNext, `eval-assets check` tries the project without any call, and `eval-assets run` runs it.")


def _what_is_left(config: Path) -> str | None:
    from eval_assets.config import load_project

    try:
        load_project(config)
    except BadInput as error:
        return str(error)
    return None
