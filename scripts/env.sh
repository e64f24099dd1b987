# Sourced by the other scripts. It moves to the repository's root and installs the Python tools.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Outside the checkout, so that a fresh clone reuses the build.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/iceberg-history/target}"
# Outside the home folder, because PostgreSQL must run as another user when this runs as root.
export ICEBERG_HISTORY_TOOLS="${ICEBERG_HISTORY_TOOLS:-/var/tmp/iceberg-history-tools-$(id -u)}"
export AWS_EC2_METADATA_DISABLED=true
export PYTHONDONTWRITEBYTECODE=1

mkdir -p "$ICEBERG_HISTORY_TOOLS"
if [ ! -O "$ICEBERG_HISTORY_TOOLS" ]; then
  echo "$ICEBERG_HISTORY_TOOLS belongs to another user; set ICEBERG_HISTORY_TOOLS" >&2
  exit 1
fi
venv="$ICEBERG_HISTORY_TOOLS/venv"
if ! cmp -s scripts/requirements.txt "$venv/installed"; then
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet -r scripts/requirements.txt
  cp scripts/requirements.txt "$venv/installed"
fi
export PATH="$venv/bin:$PATH"
