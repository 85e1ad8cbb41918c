#!/usr/bin/env bash
# ./eval.sh [DATASET] [flags]   run a tier; ./eval.sh --help lists the other commands
# ./eval.sh python ARGS         the Python that the target runs in
# It uses the active Python or .venv if eval-assets is installed there, and otherwise sets up .evals/venv.
# EVALS_EXTRAS names extras to install too, such as "models celery".
set -uo pipefail

# Where eval-assets comes from: git+URL@COMMIT, or a wheel's URL or path. Change it to upgrade.
# The project is on no package index, so a package there with its name would be a stranger's.
source=''

# What your target needs; its own code is read from the checkout. Files that do not exist are left out.
# A uv.lock or poetry.lock beside a pyproject.toml decides the versions.
requirements=(requirements.txt requirements-eval.txt pyproject.toml)

here=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd) || exit 3
state=$here/.evals
# These steps run none of your code, and two of them hold a token that can write. They get eval-assets alone.
case "${1:-} ${2:-}" in "bot authorise" | "bot evaluate" | "bot report") state=$state/bot requirements=() ;; esac
# Those two only talk to GitHub, which takes a few small packages, unless one also reads a shared store.
is_small=
case "${1:-} ${2:-} ${EVALS_DATABASE_URL:+store}" in "bot authorise " | "bot report "*) state=$state/small is_small=1 ;; esac
python=$state/venv/bin/python

installed() {
  local candidate found='import importlib.util as u, sys; sys.exit(not u.find_spec("eval_assets"))'
  for candidate in python3 "$here/.venv/bin/python"; do
    if "$candidate" -P -c "$found" 2>/dev/null; then python=$candidate && return; fi
  done
  return 1
}

# Writes the versions that a project's lock file holds as a requirements file: export_versions FOLDER FILE
export_versions() (
  cd "$1" || exit
  if [ -f uv.lock ]; then
    "$uv" export --quiet --frozen --no-dev --no-hashes --no-emit-project --no-emit-package eval-assets >"$2"
    exit
  fi
  [ -f poetry.lock ] || trap 'rm -f poetry.lock' EXIT  # Poetry writes one where there is none
  POETRY_VIRTUALENVS_CREATE=false "$uv" tool run --quiet --python "$python" --with poetry-plugin-export \
    poetry export --without-hashes --output "$2"
)

set_up() (
  cd "$here" || exit
  extras=$(echo "${EVALS_EXTRAS:-}" | xargs | tr ' ' ,)
  wanted=("eval-assets${extras:+[$extras]} @ $source")
  files=(/dev/null)
  projects=()
  for file in ${requirements[@]+"${requirements[@]}"}; do
    [ -f "$file" ] || continue
    # A pyproject.toml may hold nothing but the settings of tools.
    case $file in *.toml) grep -qE '^\[(project|tool\.poetry)[].]' "$file" || continue ;; esac
    files+=("$file")
    folder=$(dirname -- "$file")
    if [[ $file == *.toml && -f $folder/uv.lock ]]; then
      projects+=("$folder") files+=("$folder/uv.lock")
    elif [[ $file == *.toml ]] && { [ -f "$folder/poetry.lock" ] || grep -q '^\[tool\.poetry[].]' "$file"; }; then
      projects+=("$folder")
      if [ -f "$folder/poetry.lock" ]; then files+=("$folder/poetry.lock"); fi
      continue  # only Poetry can read its dependencies without building the project
    fi
    wanted+=(-r "$file")
  done
  stamp=$({ echo "$here" "${wanted[@]}" && cat "${files[@]}"; } | cksum)
  mkdir -p "$state" && exec 9>"$state/setup.lock" || exit
  [ -e "$state/.gitignore" ] || echo '*' >"$state/.gitignore"
  if command -v flock >/dev/null; then flock 9; fi  # two first runs at once must not share a half-made environment
  if [ -x "$python" ] && [ "$(cat "$state/venv/stamp" 2>/dev/null)" = "$stamp" ]; then exit 0; fi
  if [ -z "$source" ]; then echo "eval.sh does not say where eval-assets comes from." && exit 1; fi

  echo "Setting up $state/venv ..."
  uv=$(command -v uv) || uv=$state/uv/bin/uv
  if [ ! -x "$uv" ]; then
    python3 -m venv "$state/uv" && "$state/uv/bin/python" -m pip install --quiet uv || exit
  fi
  # Afresh, so that a requirement that was removed is gone here as it would be in CI.
  rm -rf "$state/venv" && "$uv" venv --quiet --python "${UV_PYTHON:->=3.11}" "$state/venv" || exit
  if [ -n "$is_small" ]; then
    "$uv" pip install --quiet --python "$python" --no-deps "eval-assets @ $source" || exit
    "$python" -c 'import importlib.metadata as m; print(*m.requires("eval-assets"), sep="\n")' |
      sed -n 's/; *extra == .bot.$//p' >"$state/venv/bot.txt"
    wanted=(-r "$state/venv/bot.txt")
  fi
  for folder in ${projects[@]+"${projects[@]}"}; do
    locked=$state/venv/locked-${#wanted[@]}.txt
    export_versions "$folder" "$locked.raw" || exit
    # uv writes a local package's path from the project's folder, which need not be this one.
    while IFS= read -r line; do
      case $line in "-e ."*) echo "-e $folder/${line#-e }" ;; .*) echo "$folder/$line" ;; *) echo "$line" ;; esac
    done <"$locked.raw" >"$locked"
    wanted+=(-r "$locked")
  done
  UV_COMPILE_BYTECODE=${UV_COMPILE_BYTECODE:-1} "$uv" pip install --quiet --python "$python" "${wanted[@]}" || exit
  echo "$stamp" >"$state/venv/stamp"
)

if ! installed && ! set_up >&2; then
  echo "Could not set up $state/venv. It needs Python 3.11 or later, and the source and requirements in $0." >&2
  exit 3  # not 1, which would say that the evaluation ran and failed
fi

if [ "${1:-}" = python ]; then exec "$python" "${@:2}"; fi
[ -e evals.yaml ] || export EVALS_CONFIG=${EVALS_CONFIG:-$here/evals.yaml}
EVALS_PROGRAM=$0 exec "$python" -P -m eval_assets "$@"
