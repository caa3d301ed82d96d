# The GitHub App's manifest, from which /setup creates it.
name: Locksight
description: Reviews Go pull requests for lock safety.
public: false

# Events about installations always arrive, and cannot be listed.
default_events:
  - check_run # Re-run
  - check_suite # Re-run all checks
  - issue_comment # commands in the conversation
  - merge_group # merge queues
  - pull_request
  - pull_request_review_comment # commands in threads

default_permissions:
  checks: write # the check run
  contents: read # fetch the code; /setup offers write, which resolving threads needs
  issues: read # GitHub requires it for the conversation's events
  merge_queues: read # likewise for merge groups
  metadata: read # required of every App; says who has write access
  pull_requests: write # read the diff, post reviews, react and reply
