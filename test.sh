#!/usr/bin/env bash
# Runs the tests. Arguments go to pytest; --slow adds those that take seconds, or need a service or a pretrained model.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
source scripts/setup.sh --group test
exec "$venv/bin/python" -m pytest -q -n auto --maxprocesses 4 --dist worksteal "$@"
