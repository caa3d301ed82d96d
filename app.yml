# The GitHub App's manifest: the least that a review needs.
name: Locksight
description: Reviews Go pull requests for lock safety.
public: false

default_events:
  - pull_request

default_permissions:
  contents: read # fetch the code
  metadata: read # required of every App
  pull_requests: write # read the diff, post reviews
