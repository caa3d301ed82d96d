"""Each concept clears a fault that its near twin, without the one fact, still draws."""

import pytest

from rules.changes.revision import Revision
from rules.checks import CHECKS
from rules.inputs import Options
from rules.ir.units import Units
from rules.syntax.loading import Loader
from tests.rules.harness import Tree, sides

KILN = """package app

import "sync"

type Kiln struct {
	mu    sync.Mutex
	once  sync.Once
	wg    sync.WaitGroup
	heat  int
	cold  bool
	done  chan struct{}
	jobs  chan int
	shelf map[string]*Kiln
}
"""
STOKE = "func (k *Kiln) Stoke() { k.mu.Lock(); k.heat++; k.mu.Unlock() }\n"
HEAT = "func (k *Kiln) Heat() int { k.mu.Lock(); defer k.mu.Unlock(); return k.heat }\n"

# `-` lines make the case safe for the reason given; `+` lines make it a fault.
CASES = {
    "ownership: not yet given to a goroutine": ("", STOKE, """
func New() *Kiln {
	k := &Kiln{}
-	k.heat = 1
	go k.Stoke()
+	k.heat = 1
	return k
}"""),
    "ownership: the goroutine does not use the field": ("unshared", STOKE, """
func (k *Kiln) idle() {}
func New() *Kiln {
	k := &Kiln{}
-	go k.idle()
+	go k.Stoke()
	k.heat = 1
	return k
}"""),
    "ownership: shared by a helper": ("", STOKE, """
func (k *Kiln) light() { go k.Stoke() }
func (k *Kiln) check() {}
func New() *Kiln {
	k := &Kiln{}
-	k.check()
+	k.light()
	k.heat = 1
	return k
}"""),
    "ownership: new on every path": ("", STOKE, """
func (k *Kiln) Twin(name string, fresh bool) {
	twin := &Kiln{}
	if !fresh {
-		twin = new(Kiln)
+		twin = k.shelf[name]
	}
	twin.heat = 1
}"""),
    "ownership: sent on a channel": ("", STOKE, """
func Offer(out chan *Kiln) {
	k := &Kiln{}
-	k.heat = 1
	out <- k
+	k.heat = 1
}"""),
    "contexts: one loop does both": ("one-goroutine", HEAT, """
func (k *Kiln) run() {
	for range k.jobs {
		k.mu.Lock()
		k.heat++
		k.mu.Unlock()
		println(k.heat)
	}
}
func (k *Kiln) Light() {
-	go k.run()
+	for range 3 { go k.run() }
}"""),
    "order: written before the start": ("ordered", HEAT, """
func (k *Kiln) show() { println(k.heat) }
func (k *Kiln) Light() {
+	go k.show()
	k.mu.Lock()
	k.heat++
	k.mu.Unlock()
-	go k.show()
}"""),
    "order: read after the channel is closed": ("ordered", HEAT, """
func (k *Kiln) Fire() {
	defer close(k.done)
	k.mu.Lock()
	k.heat++
	k.mu.Unlock()
}
func (k *Kiln) Result(other chan struct{}) int {
-	<-k.done
+	<-other
	return k.heat
}"""),
    "order: only one arm of a select has waited": ("ordered", HEAT, """
func (k *Kiln) Fire() { k.mu.Lock(); k.heat++; k.mu.Unlock(); close(k.done) }
func (k *Kiln) Result(late chan struct{}) int {
	select {
	case <-k.done:
-		return k.heat
	case <-late:
+		return k.heat
	}
	return 0
}"""),
    "order: read after the group has ended": ("ordered", HEAT, """
func (k *Kiln) Fire() { defer k.wg.Done(); k.mu.Lock(); k.heat++; k.mu.Unlock() }
func (k *Kiln) Result() int {
-	k.wg.Wait()
	return k.heat
}"""),
    "order: written inside a Once": ("ordered", HEAT, """
func (k *Kiln) warm() { k.mu.Lock(); k.heat++; k.mu.Unlock() }
func (k *Kiln) Result() int {
-	k.once.Do(k.warm)
+	go k.warm()
+	k.once.Do(func() {})
	return k.heat
}"""),
    "order: a flag that stays up bars the writers": ("ordered", HEAT, """
func (k *Kiln) Fire() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.cold {
		k.heat++
	}
}
+func (k *Kiln) Relight() { k.mu.Lock(); k.cold = false; k.mu.Unlock() }
func (k *Kiln) Quench() int {
	k.mu.Lock()
	k.cold = true
	k.mu.Unlock()
	return k.heat
}"""),
    "feasibility: a constant argument": ("infeasible", STOKE + HEAT, """
const quiet, loud = 0, 1
func (k *Kiln) report(mode int) {
	if mode == loud {
		println(k.Heat())
	}
}
func (k *Kiln) Cool() {
	k.mu.Lock()
	defer k.mu.Unlock()
-	k.report(quiet)
+	k.report(loud)
}"""),
    "feasibility: a guard that the caller has ruled out": ("infeasible", STOKE + HEAT, """
func (k *Kiln) note(pot *int) {
	if pot == nil {
		println(k.Heat())
	}
}
func (k *Kiln) Load(pot *int) {
-	if pot == nil {
-		return
-	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.note(pot)
}"""),
    "feasibility: a value that the caller has turned away": ("infeasible", STOKE + HEAT, """
func (k *Kiln) label(name string) {
	if name == "" {
		println(k.Heat())
	}
}
func (k *Kiln) Load(name string) {
	if name == "" {
		return
	}
+	name = name[1:]
	k.mu.Lock()
	defer k.mu.Unlock()
	k.label(name)
}"""),
    "feasibility: a bit that is not set": ("infeasible", STOKE + HEAT, """
const vent, damp, loud = 1, 2, 4
func (k *Kiln) report(mode int) {
	if mode&loud != 0 {
		println(k.Heat())
	}
}
func (k *Kiln) Cool() {
	k.mu.Lock()
	defer k.mu.Unlock()
-	k.report(vent | damp)
+	k.report(vent | loud)
}"""),
    "feasibility: a loop over a nil slice": ("infeasible", STOKE + HEAT, """
func (k *Kiln) report(pots []string) {
	for _, pot := range pots {
		println(pot, k.Heat())
	}
}
func (k *Kiln) Cool(pots []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
-	k.report(nil)
+	k.report(pots)
}"""),
    "feasibility: no variadic argument": ("infeasible", STOKE + HEAT, """
func (k *Kiln) report(title string, pots ...string) {
	if len(pots) > 0 {
		println(title, k.Heat())
	}
}
func (k *Kiln) Cool() {
	k.mu.Lock()
	defer k.mu.Unlock()
-	k.report("cool")
+	k.report("cool", "vase")
}"""),
    "feasibility: one call's results fill the list": ("infeasible", STOKE + HEAT, """
func titled() (string, string) { return "cool", "vase" }
func (k *Kiln) report(title string, pots ...string) {
	for range pots {
		println(title, k.Heat())
	}
}
func (k *Kiln) Cool(title string) {
	k.mu.Lock()
	defer k.mu.Unlock()
-	k.report(title)
+	k.report(titled())
}"""),
    "life cycle: it ends the goroutines": ("during-teardown", STOKE + HEAT, """
func (k *Kiln) Finish() int {
-	close(k.done)
	return k.heat
}"""),
    "life cycle: it starts them": ("during-start", STOKE + HEAT, """
func (k *Kiln) run() { for range k.jobs {} }
func (k *Kiln) Prepare() {
	println(k.heat)
-	go k.run()
}"""),
}  # fmt: skip


def verdicts(source):
    """Those of the cleared faults too."""
    tree = Tree(source)
    [files] = Loader(None, None).load(tree, include_tests=False)
    revision = Revision(tree, files, Options())
    revision.units = Units(None, None).of_one(revision.unbound)
    return [fault.verdict for check in CHECKS for fault in check.find(revision.analysis)]


@pytest.mark.parametrize(("code", "others", "change"), CASES.values(), ids=CASES)
def test_one_fact_decides(code, others, change):
    safe, faulty = (verdicts(KILN + others + side + "\n") for side in sides(change))
    assert [verdict for verdict in safe if verdict.is_comment] == []
    assert {verdict.reasons[-1].code for verdict in safe} == ({code} if code else set())
    assert any(verdict.is_comment for verdict in faulty)
