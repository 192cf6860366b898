#!/bin/sh
# Generates ./configure in a git checkout. A release tarball has it already.
exec autoreconf --install "$(dirname "$0")"
