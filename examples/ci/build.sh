#!/bin/sh
# Builds on an opforge server from any CI, with curl and jq, and downloads the wheels into dist/.
# usage: OPFORGE_SERVER=URL OPFORGE_TOKEN=TOKEN build.sh KEY RECIPE TARGETS
# RECIPE may be a release from the server's package index, such as mmcv-full==1.7.2.
# KEY names this CI run, such as its id. With it, a retried request starts nothing new.
set -eu

api() {
    path=$1
    shift
    curl -sS --fail-with-body --retry 5 -H "Authorization: Bearer $OPFORGE_TOKEN" "$@" "$OPFORGE_SERVER$path"
}
field() { printf %s "$build" | jq -r "$1"; }
refused() { echo "$build" >&2 && exit 1; }

case $2 in *==*) kind=package ;; *) kind=recipe ;; esac
request=$(jq -n --arg kind "$kind" --arg name "$2" --arg targets "$3" '{($kind): $name, targets: [$targets]}')
build=$(api /v1/builds -H "Idempotency-Key: $1" -H "Content-Type: application/json" -d "$request") || refused
while [ "$(field .state)" = queued ] || [ "$(field .state)" = running ]; do
    sleep 2
    build=$(api "/v1/builds/$(field .id)") || refused
done

field '.jobs[] | "\(.target): \(.state) \(.error // "")"'
field '.jobs[].wheel | select(.) | "\(.url) \(.filename) \(.sha256)"' | while read -r url name sha256; do
    api "$url" --create-dirs -o "dist/$name"
    echo "$sha256  dist/$name" | sha256sum -c
done
[ "$(field .state)" = succeeded ]
