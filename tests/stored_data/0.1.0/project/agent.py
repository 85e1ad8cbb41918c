"""Routes a message by its first word. Environment variables make it misbehave, so that the commit stays the same."""

import os
import time
from pathlib import Path


def handle(input, ctx):
    with Path(__file__).with_name("calls.log").open("a") as log:
        print(ctx.case_id, ctx.trial, file=log)
    if ctx.case_id == os.environ.get("HANG_ON"):
        time.sleep(600)
    if ctx.case_id == os.environ.get("CRASH_ON"):
        raise ValueError("no team is on duty")
    ctx.report(input_tokens=12, output_tokens=3, usd=0.001)
    team = "nobody" if ctx.case_id == os.environ.get("WRONG_ON") else input.split()[0]
    return {"team": team, "reply": f"Please wait for {team}."}
