#!/usr/bin/env bash
# snapshot.sh FOLDER: commits the working tree, as it is, to a new git repository in FOLDER.
set -euo pipefail
repository=$(realpath -m "$1")
cd "$(dirname "$0")/.."
# shellcheck disable=SC2046
unset $(git rev-parse --local-env-vars)

mkdir "$repository"
git ls-files -z --cached --others --exclude-standard --deduplicate |
    while IFS= read -rd '' file; do [ ! -e "$file" ] || printf '%s\0' "$file"; done |
    tar --null -T - -cf - | tar -C "$repository" -xf -
cd "$repository"
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
git init --quiet --initial-branch=main
git add --all
git -c user.name=snapshot -c user.email= commit --quiet --message=Snapshot
