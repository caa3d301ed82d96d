- id: locksight
  name: locksight
  description: Reports the lock problems that the staged change introduces.
  entry: locksight review --staged
  language: python
  files: (\.go|(^|/)go\.mod)$
  pass_filenames: false
  stages: [pre-commit, manual]
  minimum_pre_commit_version: 3.2.0

- id: locksight-scan
  name: locksight scan
  description: Reports every lock problem in the tree, also when nothing is staged.
  entry: locksight scan
  language: python
  files: (\.go|(^|/)go\.mod)$
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: 3.2.0
