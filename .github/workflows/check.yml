name: check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # The Debian roots are left out, because only root can read them.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ompi-nccl/openmpi-*
            ~/.cache/ompi-nccl/cuda
            ~/.cache/ompi-nccl/nccl-*
          key: ubuntu-24.04-${{ hashFiles('scripts/lib/openmpi.sh', 'scripts/lib/cuda.sh') }}
      - run: scripts/check
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: build/logs
