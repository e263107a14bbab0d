#!/bin/sh
# Builds the sdist from a clean copy, installs it without Node into an empty environment
# outside the checkout, and runs it there. $1 is the development environment's bin folder.
set -eu
bin=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/source" "$work/no-node"
git ls-files -z --cached --others --exclude-standard | xargs -0 tar cf - | tar xf - -C "$work/source"
ln -s "$PWD/node_modules" "$work/source/node_modules"
cd "$work"
"$bin/python" -m build --sdist --no-isolation --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }

for tool in node npm; do
  printf '#!/bin/sh\necho "the sdist must not need %s" >&2\nexit 1\n' $tool >no-node/$tool
  chmod +x no-node/$tool
done
# What is checked is that the sdist is whole. Optimising would take five times as long.
printf '#!/bin/sh\nexec %s "$@" -O0\n' "${CC:-cc}" >cc
chmod +x cc
export CC="$work/cc" PATH="$work/no-node:$PATH" TB_TPU_PROFILE_CACHE="$work/cache"
"$bin/uv" build --quiet --wheel --python "$bin/python" --out-dir dist dist/*.tar.gz
"$bin/uv" venv --quiet --python "$bin/python" user
"$bin/uv" pip install --quiet --python user/bin/python dist/*.whl
user/bin/python source/scripts/check_install.py
