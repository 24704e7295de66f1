"""The promises of a Rust crate, read from rustdoc's JSON."""

# Stable Rust cannot name these.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}


def promises(document):
    """Yields (promise, conditions) for each documented item that a user can name.

    `document` must include the hidden items, because a new one can still break a user's program.
    """
    crate = Crate(document)
    return crate.item(crate.root["name"], crate.root)


def tagged(value):
    """Splits the JSON of an enum into its variant and its contents."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def angled(parts):
    return f"<{', '.join(parts)}>" if parts else ""


class Crate:
    def __init__(self, document):
        self.document = document
        self.self_type = "Self"
        self.root = self.get(document["root"])
        members = self.visible(self.root["inner"]["module"]["items"])
        self.public_modules = {(self.root["name"], item["name"]) for item in members if "module" in item["inner"]}

    def get(self, id):
        return self.document["index"].get(str(id))

    def visible(self, ids):
        items = filter(None, map(self.get, ids))
        return [item for item in items if "doc(hidden)" not in str(item["attrs"])]

    def item(self, path, item):
        kind, it = tagged(item["inner"])
        if kind == "module":
            yield f"mod {path}", []
            yield from self.members(path, it["items"])
        elif kind == "function":
            yield self.function(path, it)
            if it["header"]["is_const"]:
                yield f"fn {path} is const", []
        elif kind in ("struct", "enum", "union"):
            yield f"{kind} {path}{self.parameters(it)}", self.conditions(it)
            yield from self.variants(path, item) if kind == "enum" else self.fields(path, item)
            yield from self.impls(path, it["impls"])
        elif kind == "trait":
            yield from self.trait(path, it)
        elif kind in ("type_alias", "assoc_type"):
            yield f"type {path}{self.parameters(it)} = {self.type(it['type'])}", []
        elif kind in ("constant", "assoc_const", "static"):
            yield f"{'static' if kind == 'static' else 'const'} {path}: {self.type(it['type'])}", []
        else:
            yield f"{kind} {path}", []

    def members(self, module, ids):
        for item in self.visible(ids):
            kind, it = tagged(item["inner"])
            if kind != "use":
                yield from self.item(f"{module}::{item['name']}", item)
            elif not (target := self.get(it["id"])):
                yield f"use {module}::{'*' if it['is_glob'] else it['name']} = {self.name(it['id'])}", []
            elif it["is_glob"]:
                yield from self.members(module, target["inner"]["module"]["items"])
            else:
                yield from self.item(f"{module}::{it['name']}", target)

    def variants(self, path, item):
        variants = item["inner"]["enum"]["variants"]
        for variant in self.visible(variants):
            yield f"variant {path}::{variant['name']}", []
            yield from self.fields(f"{path}::{variant['name']}", variant)
        if "non_exhaustive" not in item["attrs"]:
            yield f"{path} can be matched", [self.get(variant)["name"] for variant in variants]

    def fields(self, path, item):
        it = tagged(item["inner"])[1]
        form, body = tagged(it.get("kind", {"union": it}))
        if isinstance(body, dict):
            form, ids = "braces", body["fields"] + [None] * body["has_stripped_fields"]
        else:
            form, ids = "parentheses" if form == "tuple" else "its name", body or []
        for field in self.visible(ids):
            yield f"field {path}.{field['name']}: {self.type(field['inner']['struct_field'])}", []
        if None not in ids and "non_exhaustive" not in item["attrs"]:
            yield f"{path} can be built with {form}", [self.get(id)["name"] for id in ids]

    def impls(self, path, ids):
        for item in self.visible(ids):
            it = item["inner"]["impl"]
            if it["blanket_impl"] or it["is_negative"]:
                continue
            target, conditions = self.type(it["for"]), self.conditions(it)
            if not it["trait"]:
                owner, members = path + target[len(target.split("<")[0]) :], self.visible(it["items"])
            elif self.name(it["trait"]["id"]).split("::")[-1] in UNSTABLE_TRAITS:
                continue
            else:
                yield f"impl {self.path(it['trait'])} for {target}", conditions
                owner = f"<{target} as {self.path(it['trait'])}>"
                members = [member for member in self.visible(it["items"]) if "assoc_type" in member["inner"]]
            self.self_type = target
            found = [promise for member in members for promise in self.item(f"{owner}::{member['name']}", member)]
            self.self_type = "Self"
            yield from ((promise, conditions + more) for promise, more in found)

    def trait(self, path, it):
        # Users both call and implement a trait, so its bounds may become neither tighter nor looser.
        def fixed(promise, conditions):
            return promise + "".join(f", {condition}" for condition in sorted(conditions)), []

        name = f"{'unsafe ' * it['is_unsafe']}trait {path}{self.parameters(it)}"
        yield fixed(name, self.conditions(it) + [f"Self: {self.bound(bound)}" for bound in it["bounds"]])
        if it["is_dyn_compatible"]:
            yield f"trait {path} can be dyn", []
        defaults = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}
        required = []
        for member in map(self.get, it["items"]):
            kind, inner = tagged(member["inner"])
            required += [] if inner[defaults[kind]] else [member["name"]]
        yield f"trait {path} can be implemented", required
        for member in self.visible(it["items"]):
            kind, inner = tagged(member["inner"])
            name = f"{path}::{member['name']}"
            if kind == "assoc_type":
                bounds = [self.bound(bound) for bound in inner["bounds"]]
                yield fixed(f"type {name}{self.parameters(inner)}", bounds + self.conditions(inner))
            else:
                yield from (fixed(*promise) for promise in self.item(name, member))
        yield from self.impls(path, it["implementations"])

    def function(self, path, it):
        return f"{self.header(it)}fn {path}{self.parameters(it)}{self.signature(it)}", self.conditions(it)

    def header(self, it):
        header = it["header"]
        abi = "" if header["abi"] == "Rust" else f'extern "{tagged(header["abi"])[0]}" '
        return "async " * header["is_async"] + "unsafe " * header["is_unsafe"] + abi

    def signature(self, it):
        inputs = [f"{'self: ' * (name == 'self')}{self.type(type)}" for name, type in it["sig"]["inputs"]]
        return f"({', '.join(inputs)}){self.result(it['sig']['output'])}"

    def result(self, type):
        return f" -> {self.type(type)}" if type else ""

    def parameters(self, it):
        parts = []
        for parameter in it["generics"]["params"]:
            kind, details = tagged(parameter["kind"])
            if not details.get("is_synthetic"):
                default = details.get("default")
                default = f" = {self.type(default) if kind == 'type' else default}" if default else ""
                unsized = ": ?Sized" * any(self.bound(bound) == "?Sized" for bound in details.get("bounds", []))
                parts.append(parameter["name"] + unsized + default)
        return angled(parts)

    def conditions(self, it):
        """The bounds on an item's parameters, whether they are written inline or after `where`."""
        found = []
        for parameter in it["generics"]["params"]:
            details = tagged(parameter["kind"])[1]
            if not details.get("is_synthetic"):
                bounds = details.get("outlives", []) + [self.bound(bound) for bound in details.get("bounds", [])]
                found += [f"{parameter['name']}: {bound}" for bound in bounds if bound != "?Sized"]
        for kind, predicate in map(tagged, it["generics"]["where_predicates"]):
            if kind == "bound_predicate":
                found += [f"{self.type(predicate['type'])}: {self.bound(bound)}" for bound in predicate["bounds"]]
            else:
                found += [f"{predicate['lifetime']}: {other}" for other in predicate["outlives"]]
        return found

    def bound(self, bound):
        kind, it = tagged(bound)
        if kind == "trait_bound":
            return "?" * (it["modifier"] == "maybe") + self.path(it["trait"])
        return it if kind == "outlives" else "use" + angled([tagged(captured)[1] for captured in it])

    def name(self, id):
        """Names an item without its private modules, which may change."""
        crate, *rest = self.document["paths"][str(id)]["path"]
        if crate in ("core", "alloc", "std"):
            return rest[-1]
        module = [module for module in rest[:-1][:1] if (crate, module) in self.public_modules]
        return "::".join([crate, *module, *rest[-1:]])

    def path(self, it):
        return self.name(it["id"]) + self.arguments(it["args"])

    def arguments(self, arguments):
        if not arguments:
            return ""
        kind, it = tagged(arguments)
        if kind == "parenthesized":
            return f"({', '.join(map(self.type, it['inputs']))}){self.result(it['output'])}"
        parts = [self.term(argument) for argument in it["args"]]
        for constraint in it["constraints"]:
            kind, value = tagged(constraint["binding"])
            value = f" = {self.term(value)}" if kind == "equality" else f": {self.bounds(value)}"
            parts.append(constraint["name"] + value)
        return angled(parts)

    def term(self, term):
        kind, it = tagged(term)
        return self.type(it) if kind == "type" else it if kind == "lifetime" else it["expr"]

    def bounds(self, bounds):
        return " + ".join(sorted(map(self.bound, bounds)))

    def type(self, type):
        kind, it = tagged(type)
        return {
            "array": lambda: f"[{self.type(it['type'])}, {it['len']} times]",
            "borrowed_ref": lambda: f"&{it['lifetime'] + ' ' if it['lifetime'] else ''}"
            f"{'mut ' * it['is_mutable']}{self.type(it['type'])}",
            "dyn_trait": lambda: "dyn "
            + " + ".join(sorted([self.path(one["trait"]) for one in it["traits"]] + [it["lifetime"] or "'_"])),
            "function_pointer": lambda: f"{self.header(it)}fn{self.signature(it)}",
            "generic": lambda: self.self_type if it == "Self" else it,
            "impl_trait": lambda: f"impl {self.bounds(it)}",
            "primitive": lambda: it,
            "qualified_path": lambda: f"{self.type(it['self_type'])}::{it['name']}{self.arguments(it['args'])}",
            "raw_pointer": lambda: f"*{'mut' if it['is_mutable'] else 'const'} {self.type(it['type'])}",
            "resolved_path": lambda: self.path(it),
            "slice": lambda: f"[{self.type(it)}]",
            "tuple": lambda: f"({', '.join(map(self.type, it))})",
        }[kind]()
