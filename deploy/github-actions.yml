# Locksight without a server. Copy this to .github/workflows/locksight.yml, and replace
# OWNER/locksight with the repository that holds Locksight, and COMMIT with the revision to run.
name: Locksight

on:
  pull_request:
    types: [opened, reopened, synchronize, ready_for_review, edited]
  merge_group:

permissions:
  contents: read # write would let it resolve fixed threads
  pull-requests: write # Without this, and for forks, there are annotations but no threads.

# Two runs at once could post the same comment twice.
concurrency:
  group: locksight-${{ github.ref }}

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: OWNER/locksight/deploy/action@COMMIT
