# Sourced by eval.sh, test.sh and .ci/run: brings .venv in line with uv.lock. It needs only Python 3.11 or later.
# Arguments go to `uv sync`. EVALS_EXTRAS names extras to install too, such as "models celery".
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$checkout/.venv

setup() {
  local options=("$@") extra stamp
  for extra in ${EVALS_EXTRAS:-}; do options+=(--extra "$extra"); done
  stamp=$venv/.synced-$({ cat "$checkout/uv.lock" "$checkout/pyproject.toml"; echo "$checkout ${options[*]:-}"; } | cksum | cut -d' ' -f1)
  # A stamp older than the lock file is from before a switch of branch and back.
  [ -e "$stamp" ] && [ ! "$checkout/uv.lock" -nt "$stamp" ] && return
  echo "Setting up $venv ..." >&2
  uv=$(command -v uv) || uv=$checkout/.uv/bin/uv
  if [ ! -x "$uv" ]; then
    python3 -m venv "$checkout/.uv" && "$checkout/.uv/bin/python" -m pip install --quiet uv >&2 || return
  fi
  UV_PROJECT_ENVIRONMENT=$venv "$uv" sync --quiet --frozen --inexact --project "$checkout" ${options[@]+"${options[@]}"} >&2 || return
  # uv compiles only what it installs. Where Python may not write bytecode, each start would compile our code again.
  "$venv/bin/python" -m compileall -q "$checkout/eval_assets" "$checkout/sensors" >&2
  touch "$stamp"
}

# Not 1, which would say that the evaluation ran and failed.
setup "$@" || { echo "Could not set up $venv. It needs Python 3.11 or later with venv and pip." >&2; exit 3; }
