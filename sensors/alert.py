"""Sends one alert for each run that failed, crashed or was inconclusive. Each of those ends as a failed Dagster run."""

import html
import json
import urllib.request
from collections.abc import Mapping
from typing import Any

import dagster as dg

from eval_assets.config import Project
from eval_assets.defs.failures import clean_errors
from eval_assets.defs.names import Names
from eval_assets.defs.resources import options_of

# Only a verdict's own sentences are known to hold no case text; any other message stays in the UI.
_CAUSES = {"bad_input": "It was refused: its config, its data or a service that it needs is at fault."}


class Alert(dg.Config):
    text: str


def build(project: Project, jobs: Mapping[str, Any]) -> dg.SensorDefinition | None:
    if not project.has("alerts"):
        return None

    names = Names.of(project)

    @dg.op(
        name=names("post_alert"), retry_policy=dg.RetryPolicy(max_retries=6, delay=5, backoff=dg.Backoff.EXPONENTIAL)
    )
    def post(config: Alert) -> None:
        with clean_errors():
            body = json.dumps({"text": config.text}).encode()
            request = urllib.request.Request(
                project.section("alerts").webhook, body, {"Content-Type": "application/json"}
            )
            urllib.request.urlopen(request, timeout=30).close()

    @dg.job(name=names("send_eval_alert"), executor_def=dg.in_process_executor, tags={"dagster/priority": "10"})
    def job() -> None:
        post()

    def is_ours(run: dg.DagsterRun) -> bool:
        groups = [names.key(group).path for group in (*project.tiers, "production", "judge")]
        by_asset = any(key.path[:-1] in groups for key in run.asset_selection or ())
        meant_to_fail = options_of(run).get("sanity_agent")
        return (run.job_name in map(names, (*jobs, "evaluate_candidate")) or by_asset) and not meant_to_fail

    # A run from the command line belongs to no code location, so the sensor watches all runs and picks out ours.
    @dg.run_failure_sensor(
        name=names("eval_alert"),
        description="Posts one message for each run that did not pass.",
        monitor_all_code_locations=True,
        request_job=job,
        minimum_interval_seconds=project.file.automation.sensor_seconds or 10,  # it sends one alert a tick
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def alert(context: dg.RunFailureSensorContext) -> dg.RunRequest | None:
        run = context.dagster_run
        if not is_ours(run) or run.tags.get("dagster/will_retry") == "true":
            return None
        return dg.RunRequest(run.run_id, dg.RunConfig({post.name: Alert(text=_text(project, context))}))

    return alert


def _text(project: Project, context: dg.RunFailureSensorContext) -> str:
    run, causes = context.dagster_run, []
    for event in context.get_step_failure_events():
        ours = event.step_failure_data.user_failure_data
        kind = str(ours.metadata["kind"].value) if ours and "kind" in ours.metadata else "fault"
        if ours and kind == "verdict":
            causes.append(ours.description or "")
        else:
            causes.append(_CAUSES.get(kind, f"It stopped at {event.step_key}, with no verdict."))
    about = filter(None, (run.job_name.lstrip("_"), run.tags.get("dagster/partition"), run.tags.get("git_tag")))
    lines = [f"eval-assets: {' '.join(about)} did not pass.", *(causes or ["It crashed, with no verdict."])]
    text = html.escape("\n".join(lines)[:3000], quote=False)  # Slack reads <...> as a link or a mention
    ui_url = project.file.alerts.ui_url if project.file.alerts else None
    return f"{text}\n{ui_url.rstrip('/')}/runs/{run.run_id}" if ui_url else f"{text}\nDagster run {run.run_id}"
