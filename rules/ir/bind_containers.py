"""Keeps apart the functions that are stored in two generic containers of one type.

Inside its methods, all instances of `Hook[F]` share one value-flow node for each field. But such a
method can't make an `F`. So what `onStart.Get()` returns was given to `onStart`, or to some `Hook`
whose variable is not known.
"""

from __future__ import annotations

from abc import ABC

from rules.ir.bind_implicit import ImplicitCallBinder
from rules.ir.ops import FUNCTION_TOKEN, METHOD_TOKEN, Call, Value
from rules.symbols.generics import element_roles, holds_functions, unplaced_node
from rules.symbols.types import owner, pointee
from rules.syntax.nodes import Type

_FUNCTION = Type("func")


class ContainerBinder(ImplicitCallBinder, ABC):
    def pass_through_container(self, call: Call, results: list[Value]) -> None:
        """For a call that is given such a container, or makes one."""
        containers = [c for c in (*call.args, *results[:1]) if c.type.args]
        container = next((c for c in containers if holds_functions(c.type, self.types)), None)
        if container is None:
            return
        unplaced = unplaced_node(pointee(container.type))
        is_placed = call.has_receiver and container is call.args[0] and container.unread
        is_placed &= container.type.kind == "named"
        node = container.source if is_placed else unplaced
        roles = element_roles(call.name, self.types)
        # Variadic arguments have the last parameter's role.
        for arg, role in zip(call.args, (*roles, *roles[-1:] * len(call.args)), strict=False):
            if role == "element" and arg is not container:
                self.flow(arg, node, arg.type)
            elif role == "maker":
                is_known = arg.source.startswith((FUNCTION_TOKEN, METHOD_TOKEN))
                # Of a maker in a variable, all that is known is what the method may return.
                maker = arg.source[2:] if is_known else call.name
                self.flow(Value(source=f"{maker}#0"), node, arg.type)
        declared = self.types.signature(call.name).args if is_placed else ()
        for result, type_ in zip(results, declared, strict=False):
            if type_.kind == "param" and self.types.shape(result.type) == "func":
                result.source = self.unit.node(result.path)
                self.unit.flows += [(node, result.source), (unplaced, result.source)]

    def store_past_methods(self, place: Value, value: Value) -> None:
        """For an assignment to such a container as a whole, or to its field."""
        if place.type.args and holds_functions(place.type, self.types):
            self.flow(value, place.source, _FUNCTION)
        elif place.type.kind == "func" and self.types.field_type(place.source).kind == "param":
            self.flow(value, unplaced_node(Type("named", owner(place.source))), _FUNCTION)
