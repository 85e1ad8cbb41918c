#!/usr/bin/env bash
# Runs tests with each direct dependency at the lowest version that pyproject.toml allows.
# Arguments go to pytest. By default a few quick files run, among them a whole run and calls through both SDKs.
# The environment is kept in FLOORS_VENV, by default .venv/floors, so that a second run only has to test.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
uv=$(command -v uv) || uv=.uv/bin/uv
venv=${FLOORS_VENV:-.venv/floors}

"$uv" venv --quiet --allow-existing "$venv"
# The test tools are resolved apart, so that none of them can raise a floor unnoticed.
"$uv" pip compile --quiet --python "$venv/bin/python" --resolution lowest-direct --extra mcp pyproject.toml >"$venv/floors.txt"
"$uv" pip install --quiet --no-compile-bytecode --python "$venv/bin/python" --editable . -r "$venv/floors.txt" \
  pytest hypothesis playwright pymysql trustme

[ $# -gt 0 ] || set -- tests/targets/test_{capture,chat,mcp}.py tests/package/test_init.py tests/golden
exec "$venv/bin/python" -m pytest -q "$@"
