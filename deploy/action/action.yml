name: Locksight
description: Reviews Go code for lock safety, without building or running it.

inputs:
  token:
    description: Reads the repository, and posts review threads if it may write to pull requests.
    default: ${{ github.token }}
  fail-on:
    description: >-
      The least severity that fails the step: error, warning or never.
      By default, the `fail_on` of .github/locksight.yml, which is never unless set.
    default: ""
  comments:
    description: false posts no review threads, whatever the token allows.
    default: "true"
  sarif-file:
    description: Also write the findings to this file, as SARIF.
    default: ""
  path:
    description: The folder of the checkout to scan, on events that are not about a change.
    default: .
  baseline:
    description: A file of accepted findings, for such a scan.
    default: ""

outputs:
  errors:
    description: How many errors were found.
    value: ${{ steps.review.outputs.errors }}
  warnings:
    description: How many warnings were found.
    value: ${{ steps.review.outputs.warnings }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.14"
        update-environment: false

    # -I keeps Python from importing anything out of the checkout under review.
    - id: install
      name: Install Locksight
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        source="$GITHUB_ACTION_PATH/../.."
        home="$RUNNER_TEMP/locksight"
        bin="$home/bin"
        if [ "$RUNNER_OS" = Windows ]; then bin="$home/Scripts"; fi
        "$PYTHON" -I -m venv "$home"
        "$bin/python" -I -m pip install --quiet --disable-pip-version-check \
          --constraint "$source/deploy/requirements.txt" "$source"
        echo "program=$bin/locksight" >>"$GITHUB_OUTPUT"

    - id: cache
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/locksight-cache/analysis-*
        key: locksight-${{ runner.os }}-${{ github.sha }}
        restore-keys: locksight-${{ runner.os }}-

    - id: review
      name: Review
      shell: bash
      env:
        PROGRAM: ${{ steps.install.outputs.program }}
        GITHUB_TOKEN: ${{ inputs.token }}
        LOCKSIGHT_CACHE_DIR: ${{ runner.temp }}/locksight-cache
        FAIL_ON: ${{ inputs.fail-on }}
        COMMENTS: ${{ inputs.comments }}
        SARIF_FILE: ${{ inputs.sarif-file }}
        FOLDER: ${{ inputs.path }}
        BASELINE: ${{ inputs.baseline }}
      run: |
        "$PROGRAM" action --comments="$COMMENTS" --path="$FOLDER" \
          ${FAIL_ON:+"--fail-on=$FAIL_ON"} \
          ${SARIF_FILE:+"--sarif-file=$SARIF_FILE"} \
          ${BASELINE:+"--baseline=$BASELINE"}

    # Also when findings have failed the step, since another push will follow.
    - if: ${{ !cancelled() && steps.review.outputs.analysed == 'true' && steps.cache.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/locksight-cache/analysis-*
        key: locksight-${{ runner.os }}-${{ github.sha }}
