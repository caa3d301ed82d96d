import pytest

from rules.changes.revision import Revision
from rules.inputs import Options
from rules.ir.control_flow import ControlFlow
from rules.ir.units import Units
from rules.syntax.loading import Loader
from tests.rules.harness import Tree

# Each assignment gives `n` a number of its own. None is the value of the parameter.
REACHING = {
    "none": ("use(n)", {None}),
    "the last in a row": ("n = 1; n = 2; use(n); n = 3", {2}),
    "on one branch": ("if ask() { n = 1 }; use(n)", {None, 1}),
    "on every branch": ("n = 1; if ask() { n = 2 } else { n = 3 }; use(n)", {2, 3}),
    "in many cases": ("n = 1; switch { case ask(): n = 2; case ask(): n = 3 }; use(n)", {1, 2, 3}),
    "on a branch that leaves": ("n = 1; if ask() { n = 2; return }; use(n)", {1}),
    "on the other branch": ("n = 1; if ask() { n = 2 } else { use(n) }", {1}),
    "in the loop's last turn": ("n = 1; for ask() { use(n); n = 2 }", {1, 2}),
    "afresh in each turn": ("for ask() { n = 1; if ask() { use(n) }; n = 2 }", {1}),
}


@pytest.mark.parametrize(("statements", "numbers"), REACHING.values(), ids=REACHING)
def test_the_assignments_that_reach_a_use(statements, numbers):
    tree = Tree(f"package app\nfunc f(n int) {{ {statements} }}\nfunc use(int) {{}}\n")
    [files] = Loader(None, None).load(tree, include_tests=False)
    units = Units(None, None).of_one(Revision(tree, files, Options()).unbound)
    [body] = (unit.bodies[0] for unit in units if unit.key.endswith(":f"))
    [use] = (call for call in body.calls if call.text == "use")
    reaching = ControlFlow(body).reaching("n", use)
    assert {assign and assign.value.constant for assign in reaching} == numbers
