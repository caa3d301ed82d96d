# Locksight without a server. Copy this to .github/workflows/locksight.yml, and set the repository
# variable LOCKSIGHT_SOURCE to what pip should install, such as git+https://HOST/locksight@COMMIT.
name: Locksight

# Unlike pull_request, this event can comment on pull requests from forks. That is safe only while
# no step checks out or runs their code, and Locksight does neither.
on:
  pull_request_target:
    types: [opened, reopened, synchronize, ready_for_review, edited]

permissions:
  contents: read # write would let it resolve fixed threads
  pull-requests: write

# Two runs at once could post the same comment twice.
concurrency:
  group: locksight-${{ github.event.pull_request.number }}

jobs:
  review:
    if: ${{ !github.event.pull_request.draft }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - name: Install
        env:
          SOURCE: ${{ vars.LOCKSIGHT_SOURCE }}
        run: pipx install "${SOURCE:?Set the repository variable LOCKSIGHT_SOURCE}"
      - name: Review
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PR_URL: ${{ github.event.pull_request.html_url }}
        # Status 1 means findings. To make them fail the job, delete everything from `||` on.
        run: locksight review "$PR_URL" --post --format github || [ $? -eq 1 ]
