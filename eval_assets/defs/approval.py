"""Keeps a tier's `approval` asset in line with the store, which alone says whether a commit is approved."""

from typing import Any

import dagster as dg

from eval_assets.model import Run
from eval_assets.release.approval_store import Standing, standing
from eval_assets.store import Store

_COMMIT, _NOTE = "commit", "note"


def approved(run: Run) -> dg.MaterializeResult[None]:
    return dg.MaterializeResult(metadata=_approved_by(run), data_version=dg.DataVersion(run.eval_run_id))


def _approved_by(run: Run) -> dict[str, Any]:
    return {
        "approved": True,
        _NOTE: f"Commit {run.commit} is approved.",
        _COMMIT: run.commit,
        "eval_run_id": run.eval_run_id,
        "dataset digest": run.dataset_digest,
        "config digest": run.config_digest,
    }


def events_to_show(
    instance: dg.DagsterInstance, key: dg.AssetKey, found: Standing
) -> list[dg.AssetMaterialization | dg.AssetObservation]:
    """What brings the asset up to date with a commit's standing. An approval is materialized only once."""
    if not (found.approved and found.deciding):
        return [not_approved(key, found.commit, f"Commit {found.commit} is not approved. {found.reason}")]
    if _materialized_commit(instance, key) == found.commit:
        return []
    return [dg.AssetMaterialization(key, metadata=_approved_by(found.deciding.run))]


def run_gave_none(key: dg.AssetKey, store: Store, run: Run, why: str) -> dg.AssetObservation:
    """A run that approves nothing need not withdraw anything, as when it was inconclusive."""
    note = f"No approval: {why}."
    if run.commit and standing(store, run.tier, run.commit).approved:
        note += " An earlier run's approval of the commit stands."
        return dg.AssetObservation(key, description=note, metadata={"approved": True, _NOTE: note, _COMMIT: run.commit})
    return not_approved(key, run.commit, note)


def _materialized_commit(instance: dg.DagsterInstance, key: dg.AssetKey) -> str | None:
    event = instance.get_latest_materialization_event(key)
    metadata = event.asset_materialization.metadata if event and event.asset_materialization else {}
    return str(metadata[_COMMIT].value) if _COMMIT in metadata else None


def not_approved(key: dg.AssetKey, commit: str | None, why: str) -> dg.AssetObservation:
    return dg.AssetObservation(
        key, description=why, metadata={"approved": False, _NOTE: why, _COMMIT: commit or "none"}
    )


def withdraw_if_due(instance: dg.DagsterInstance, key: dg.AssetKey, store: Store, tier: str) -> None:
    """Remove the asset's materializations if the newest is of a commit that is no longer approved, and say why.

    Dagster has no way to take one materialization back. With none left the asset counts as missing, so that no
    automation condition runs what depends on it. The store keeps the history.
    """
    commit = _materialized_commit(instance, key)
    if commit and not (found := standing(store, tier, commit)).approved:
        instance.wipe_assets([key])
        why = f"Commit {commit} is no longer approved. {found.reason}"
        instance.report_runless_asset_event(not_approved(key, commit, why))
