#!/bin/sh
# Installs the browsers that the tests drive from Debian's packages, where they are missing.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }

missing=""
has chromium || has google-chrome || missing="chromium"
has firefox-esr || has firefox || missing="$missing firefox-esr"
[ -n "$missing" ] || exit 0

# Ubuntu has these only as snaps, which do not run in containers.
if grep -qs '^ID=debian' /etc/os-release; then
  sudo=""
  [ "$(id -u)" = 0 ] || sudo="sudo -n"
  if $sudo apt-get update -qq; then
    # shellcheck disable=SC2086
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
      $missing fonts-inter fonts-liberation >/dev/null
    exit 0
  fi
fi

has firefox-esr || has firefox || echo "Firefox is not installed, so its test will be skipped."
