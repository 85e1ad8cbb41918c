"""Turns whatever goes wrong in a step into a Dagster failure that holds no secret."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg
from sqlalchemy.exc import DBAPIError

from eval_assets.errors import BadInput, Interrupted, describe
from eval_assets.privacy.secrets import scrub


def failure(kind: str, message: str, details: str = "") -> dg.Failure:
    """`kind` tells the CLI and the alert sensor what happened: verdict, bad_input or fault."""
    metadata = {"kind": kind} | ({"details": scrub(details)} if details else {})
    return dg.Failure(scrub(message), metadata=metadata, allow_retries=kind == "fault")


@contextmanager
def clean_errors(context: dg.AssetExecutionContext | dg.OpExecutionContext | None = None) -> Iterator[None]:
    """Dagster stores an exception with its whole chain, which may hold a key or a password, so none gets through."""
    problem: BaseException
    try:
        yield
        return
    except dg.Failure as error:
        problem = error
    except BadInput as error:
        problem = failure("bad_input", str(error))
    except Interrupted:
        problem = dg.DagsterExecutionInterruptedError()
    except DBAPIError as error:
        problem = failure("fault", f"the result store failed: {error.orig}", traceback.format_exc())
    except Exception as error:
        problem = failure("fault", describe(error), traceback.format_exc())
    if context and isinstance(problem, dg.Failure) and not problem.allow_retries:
        context.instance.add_run_tags(context.run.run_id, {"dagster/max_retries": "0"})
    try:
        raise problem
    finally:
        problem.__context__ = None


def fail_run(context: dg.AssetExecutionContext | dg.OpExecutionContext, lines: Sequence[str]) -> None:
    """End the Dagster run red with a verdict. The lines go into the alert, so they hold no case text."""
    with clean_errors(context):
        raise failure("verdict", "\n".join(lines))
