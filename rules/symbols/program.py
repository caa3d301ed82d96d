"""The packages of a tree, and what each name in a file refers to."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from rules.symbols.doubles import test_doubles
from rules.symbols.modules import Modules, usual_name
from rules.syntax import nodes as go
from rules.syntax.constraints import in_usual_build, systems_built_for
from rules.syntax.nodes import UNKNOWN, Type

INTEGER_TYPES = frozenset(
    "byte rune uintptr int int8 int16 int32 int64 uint uint8 uint16 uint32 uint64".split()  # noqa: SIM905
)
BASIC_TYPES = INTEGER_TYPES.union(
    (
        "bool",
        "string",
        "error",
        "any",
        "float32",
        "float64",
        "complex64",
        "complex128",
        "comparable",
    )
)


@dataclass(eq=False, slots=True)
class Source:
    """One file in its package."""

    path: str
    file: go.File
    package: str
    imports: dict[str, str] = field(default_factory=dict)
    dot_imports: list[str] = field(default_factory=list)
    types: dict[Type, Type] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)
    """The qualified name of each of the file's functions."""
    is_test_double: bool = False
    in_usual_build: bool = True

    def is_built_with(self, other: Source) -> bool:
        """False if the two files are for different operating systems."""
        if self is other or (self.in_usual_build and other.in_usual_build):
            return True
        mine, theirs = (systems_built_for(s.path, s.file.constraint) for s in (self, other))
        return not mine.isdisjoint(theirs)


class FieldIndex(NamedTuple):
    by_name: dict[str, Type]
    """Of fields that several builds declare, the first."""
    embedded: list[tuple[str, Type]]


class Program:
    """Declarations by qualified name, `import/path:Name` or `import/path:Type.Method`."""

    def __init__(self, files: Mapping[str, go.File], manifests: Mapping[str, str]) -> None:
        built = {
            path: file
            for path, file in files.items()
            if file.package and file.constraint != "ignore"
        }
        self.modules = Modules(
            manifests,
            map(posixpath.dirname, built),
            (path for file in built.values() for _, path in file.imports),
        )
        self.field_index = cache(self._field_index)
        self.sources: dict[str, Source] = {}
        self.packages: dict[str, str] = {}
        self.types: dict[str, tuple[go.TypeDecl, Source]] = {}
        self.variants: dict[str, list[tuple[go.TypeDecl, Source]]] = {}
        self.functions: dict[str, tuple[go.Function, Source]] = {}
        self.globals: dict[str, tuple[go.Global, Source]] = {}
        self.methods: dict[str, set[str]] = {}
        self.reassigned: set[str] = set()
        self._folder_packages: dict[str, str] = {}
        for path in sorted(built, key=lambda p: not in_usual_build(p, built[p].constraint)):
            self._add(path, built[path])
        for source in self.sources.values():
            self._link_imports(source)
        for path in test_doubles(built, self.modules):
            self.sources[path].is_test_double = True

    def _package_of(self, folder: str) -> str:
        if folder not in self._folder_packages:
            package = _as_text(self.modules.import_path(folder))
            is_taken = package in self.packages
            self._folder_packages[folder] = f"./{_as_text(folder)}" if is_taken else package
        return self._folder_packages[folder]

    def _add(self, path: str, file: go.File) -> None:
        package = self._package_of(posixpath.dirname(path))
        if file.package.endswith("_test"):
            package += "_test"
        if self.packages.get(package, "main") == "main":
            self.packages[package] = file.package
        source = self.sources[path] = Source(path, file, package)
        source.in_usual_build = in_usual_build(path, file.constraint)
        for declaration in file.types:
            name = f"{package}:{declaration.name}"
            self.types.setdefault(name, (declaration, source))
            self.variants.setdefault(name, []).append((declaration, source))
        for variable in file.globals:
            if variable.name != "_":
                self.globals.setdefault(f"{package}:{variable.name}", (variable, source))
        for function in file.functions:
            key = f"{package}:{function.name}"
            if function.receiver:
                key = f"{package}:{function.receiver}.{function.name}"
                self.methods.setdefault(f"{package}:{function.receiver}", set()).add(function.name)
            if key in self.functions:
                stem = _as_text(posixpath.basename(path)).removesuffix(".go")
                key += f"@{stem.replace('.', '_')}"
            while key in self.functions:
                key += "+"
            self.functions[key] = (function, source)
            source.keys.append(key)

    def _link_imports(self, source: Source) -> None:
        for alias, path in source.file.imports:
            folder = self.modules.folder(path)
            package = path if folder is None else self._package_of(folder)
            if alias == ".":
                source.dot_imports.append(package)
            elif alias or folder is not None:
                source.imports[alias or self.packages.get(package, "")] = package
            else:
                source.imports.setdefault(usual_name(path), package)
                source.imports.setdefault(path.rpartition("/")[2], package)
        if not source.path.endswith("_test.go"):
            for name in source.file.assigned:
                alias, _, member = name.rpartition(".")
                self.reassigned.add(f"{source.imports.get(alias, source.package)}:{member}")

    def is_in_a_command(self, path: str) -> bool:
        """A `main` of this tree links the file's package, so its callers are there to be seen."""
        return posixpath.dirname(path) in self._linked_folders

    @cached_property
    def _linked_folders(self) -> set[str]:
        imports: dict[str, set[str]] = {}
        linked = set()
        for path, source in self.sources.items():
            if not (source.is_test_double or path.endswith("_test.go")):
                folder = posixpath.dirname(path)
                imports.setdefault(folder, set()).update(name for _, name in source.file.imports)
                if f"{source.package}:main" in source.keys and source.file.package == "main":
                    linked.add(folder)
        pending = list(linked)
        while pending:
            for found in map(self.modules.folder, imports.get(pending.pop(), ())):
                if found is not None and found not in linked:
                    linked.add(found)
                    pending.append(found)
        return linked

    @cached_property
    def enumerations(self) -> dict[str, set[str]]:
        """For a type of this tree, the constants that are declared with it."""
        found: dict[str, set[str]] = {}
        for key, (variable, source) in self.globals.items():
            type_ = self.resolve(variable.type, source) if variable.type else UNKNOWN
            if variable.constant and type_.name in self.types:
                found.setdefault(type_.name, set()).add(key)
        return found

    def declared(self, name: str, source: Source) -> str | None:
        """The qualified name of a package-level name that `source` can see."""
        for package in (source.package, *source.dot_imports):
            key = f"{package}:{name}"
            if key in self.functions or key in self.globals or key in self.types:
                return key
        return None

    def resolve(self, written: Type, source: Source) -> Type:
        resolved = source.types.get(written)
        if resolved is None:
            source.types[written] = UNKNOWN  # ends a cycle of aliases
            resolved = source.types[written] = self._resolve(written, source)
        return resolved

    def _resolve(self, written: Type, source: Source) -> Type:
        args = tuple(self.resolve(arg, source) for arg in written.args)
        if written.kind == "imported":
            alias, _, name = written.name.partition(".")
            return self.named(f"{source.imports.get(alias, alias)}:{name}", args)
        if written.kind != "named":
            return Type(written.kind, written.name, args)
        if key := self.declared(written.name, source):
            return self.named(key, args)
        if written.name in BASIC_TYPES:
            return written
        foreign = [package for package in source.dot_imports if package not in self.packages]
        return Type("named", f"{foreign[0]}:{written.name}", args) if foreign else UNKNOWN

    def named(self, key: str, args: tuple[Type, ...] = ()) -> Type:
        found = self.types.get(key)
        if found and found[0].kind == "alias":
            return self.resolve(found[0].underlying, found[1])
        return Type("named", key, args)

    def fields(self, type_name: str) -> Iterator[tuple[go.Field, Type]]:
        """A struct's fields or an interface's methods, over all the builds that declare it."""
        for declaration, source in self.variants.get(type_name, ()):
            for member in declaration.fields:
                yield member, self.resolve(member.type, source)

    def _field_index(self, type_name: str) -> FieldIndex:
        fields = list(self.fields(type_name))
        by_name = {member.name: type_ for member, type_ in reversed(fields)}
        return FieldIndex(by_name, [(each.name, type_) for each, type_ in fields if each.embedded])

    def takes_value(self, function_key: str) -> bool:
        """Whether it is a method with a value receiver."""
        function, _ = self.functions[function_key]
        return (
            bool(function.receiver and function.params)
            and function.params[0].type.kind != "pointer"
        )


def _as_text(path: str) -> str:
    """A path need not be UTF-8, but a name that is cached must be."""
    return path.encode(errors="backslashreplace").decode()


def short(qualified: str) -> str:
    """`Queue.mu` for `example.com/x:Queue.mu`."""
    return qualified.rpartition(":")[2]
