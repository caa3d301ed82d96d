from __future__ import annotations

from rules.checks.fault import Check
from rules.rule import Rule

RULE = Rule(
    id="suppression",
    severity="warning",
    summary="An ignore marker gives no reason, or silences nothing.",
    harm="""An unexplained ignore can't be judged by the next reader, and one that outlives its
fault hides the next fault on that line.""",
    bad="""func (s *Store) Peek() int {
	return s.count //locksight:ignore unguarded-access
}""",
    good="""func (s *Store) Peek() int {
	return s.count //locksight:ignore unguarded-access only called before Start
}""",
    limits="""A missing reason is reported when a change adds the marker; a comment or ticket above
it counts as one. Markers meant for other tools are never called unused. With a tracker, a marker
whose ticket is resolved or does not exist is reported too.""",
)

# Markers are judged after all other rules have run, in `rules.changes.markers`.
CHECK = Check(RULE, lambda analysis: ())
