#!/bin/sh
# Runs the tests with the lowest or the newest declared dependencies, in a throwaway environment.
# Usage: check-versions.sh lowest-direct|highest PYTHON [pytest arguments]
# JAX, TensorFlow and XProf would pin those dependencies, so the tests that need them are skipped.
set -eu
resolution=$1 python=$2
shift 2
uv=$PWD/.venv/bin/uv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/source"
git ls-files -z --cached --others --exclude-standard | xargs -0 tar cf - | tar xf - -C "$work/source"
ln -s "$PWD/node_modules" "$work/source/node_modules"
TB_TPU_PROFILE_SAMPLES=$(PYTHONPATH=. .venv/bin/python -c "from tests.support.shared import SHARED; print(SHARED)")
export TB_TPU_PROFILE_SAMPLES
cd "$work/source"
"$uv" venv --quiet --python "$python" .venv
"$uv" pip compile --quiet --python .venv/bin/python --resolution "$resolution" --no-deps \
  --no-annotate --no-header --extra gcs --extra s3 --extra dask --extra tpu pyproject.toml -o pins
cat pins
grep -q "^tensorboard==2.20" pins && echo "setuptools<81" >>pins  # it imports pkg_resources
"$uv" pip install --quiet --python .venv/bin/python -r pins --group test --editable .
.venv/bin/pytest -q "$@"
