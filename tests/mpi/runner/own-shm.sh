#!/bin/sh
# Runs a command with a small /dev/shm of its own, in a namespace that ends with it.
set -eu
mount='mount -t tmpfs -o size=32m none /dev/shm'

if ! problem=$(unshare --map-root-user --mount sh -c "$mount" 2>&1); then
    echo "skipped: a mount namespace cannot be made: $problem"
    exit 77
fi
export TEST_OWN_SHM=1
exec unshare --map-root-user --mount sh -c "$mount && exec \"\$@\"" sh "$@"
