"""Keeps a tier's `approval` asset in line with the store, which alone says whether a commit is approved."""

from typing import Any

import dagster as dg

from eval_assets.model import Run
from eval_assets.release.approval_store import standing
from eval_assets.store import Store

_COMMIT, _NOTE = "commit", "note"


def approved(run: Run) -> dg.MaterializeResult[None]:
    metadata: dict[str, Any] = {
        "approved": True,
        _NOTE: f"Commit {run.commit} is approved.",
        _COMMIT: run.commit,
        "eval_run_id": run.eval_run_id,
        "dataset digest": run.dataset_digest,
        "config digest": run.config_digest,
    }
    return dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(run.eval_run_id))


def not_approved(key: dg.AssetKey, commit: str | None, why: str) -> dg.AssetObservation:
    return dg.AssetObservation(
        key, description=why, metadata={"approved": False, _NOTE: why, _COMMIT: commit or "none"}
    )


def withdraw_if_due(instance: dg.DagsterInstance, key: dg.AssetKey, store: Store, tier: str) -> str | None:
    """Remove the asset's materializations if the newest is of a commit that is no longer approved, and say why.

    Dagster has no way to take one materialization back. With none left the asset counts as missing, so that no
    automation condition runs what depends on it. The store keeps the history.
    """
    event = instance.get_latest_materialization_event(key)
    metadata = event.asset_materialization.metadata if event and event.asset_materialization else {}
    if _COMMIT not in metadata:
        return None
    commit = str(metadata[_COMMIT].value)
    if (found := standing(store, tier, commit)).approved:
        return None
    instance.wipe_assets([key])
    why = f"Commit {commit} is no longer approved. {found.reason}"
    instance.report_runless_asset_event(not_approved(key, commit, why))
    return why
