"""Turns the two sides of a link into a draft, following each name to its definition."""

from dataclasses import replace

from derivs.document.notation.names import unmarked
from derivs.document.notation.tree import DERIVATIVES, Tree, applied, number, tree
from derivs.document.resolve import expectations, implicit
from derivs.document.resolve.derivatives import Derivatives
from derivs.document.resolve.draft import Draft
from derivs.document.resolve.inlining import Bindings
from derivs.document.resolve.survey import survey
from derivs.document.skips import Evidence, Missing, Skip
from derivs.document.text.chains import Side
from derivs.document.text.passages import Passage

MAX_PARTS = 20_000


class Resolver(Derivatives):
    _work = 0

    def link(self, subject: Side, answer: Side) -> Draft:
        # What a bracket means depends on the variables, which only a parse can tell.
        trees = [self.context.parse(side) for side in (subject, answer)]
        if trees[1].has(*DERIVATIVES) or any(p.op == "call" and p.text for p in trees[1].walk()):
            note = "It is read as a general rule"
            self.context.dependence.is_general = self.context.choices.either("general", note)
        survey(self, trees)
        trees = [self.context.parse(side) for side in (subject, answer)]
        equation = self._implicit()
        point = _point_of(*trees)
        # The `t` of `b^t x_t` is the index.
        indices = {i for parsed in trees for i in parsed.free_indices} - self.context.variables
        counters = {Tree("name", text=i): Tree("index", text=i) for i in sorted(indices)}
        for parsed in trees:
            self.draft.sides.append(self.resolve(_renamed(parsed, point), counters))
        subject_part, answer_part = self.draft.sides
        if subject_part.op == "derivative" and answer_part.has("derivative"):
            f, by = subject_part.args[:2]
            if f.op == by.op == "name" and f.text == by.text:
                raise Missing(f"the document does not say how the entries of `{f.text}` depend")
        if equation:
            sides = (self.resolve(self.context.parse(side), {}) for side in equation.chain.sides)
            self.draft.equation = tree("equation", *sides)
        self._take_values()
        for variable, law in expectations.laws(self.draft, self.context):
            self.draft.conditions.append(tree("law", variable, self.resolve(law, {})))
        known = self.draft.variables(self.draft.sides[0])
        for key in sorted(self.draft.variables(*self.draft.conditions) - known):
            self.context.doubt(f"`{key}` stands in a law, and may be another name for a parameter")
        return self.draft

    def _take_values(self) -> None:
        """A worked example gives numbers to its variables, and its answers may hold those."""
        context, (subject, answer) = self.context, self.draft.sides
        keys = sorted(self.draft.variables(subject, answer))
        given = {key: found for key in keys if (found := context.around.value(key))}
        if lost := sorted(given.keys() - self.draft.variables(answer)):
            place = given[lost[0]].passage.origin
            unless = Evidence.INNER_SLIP if len(lost) == len(given) else Evidence.SLIP
            context.doubt(f"it may be taken at the value of `{lost[0]}` at {place}", unless)
        if lost and context.choices.either(
            "values", "It is read at the values that the text gives"
        ):
            values = {key: self.resolve(context.parse(d.body), {}) for key, d in given.items()}
            pairs = [x for key in given for x in (Tree("name", text=key), values[key])]
            self.draft.sides[:] = [tree("at", side, *pairs) for side in (subject, answer)]

    def _implicit(self) -> Passage | None:
        """The equation by which a name follows the variable, if this reading has one."""
        context, around = self.context, self.context.around
        reached = context.dependence.reach(context.names)
        moving = context.variables | context.moving
        options: list[tuple[str, Passage | None]] = []
        own = dict.fromkeys(context.dependence.rates, around.passage.origin)
        for key, origin in (
            own | implicit.dependents(around, frozenset(context.variables))
        ).items():
            if key in (reached - context.variables) | own.keys() and not self.is_explicit(key):
                self.draft.dependents[key] = origin
                options += [(key, p) for p in implicit.equations(around, key, moving - {key})]
        is_needed = (
            options and options[0][0] in self.operands and options[0][1] in around.text.relations
        )
        options.insert(1 if is_needed else 0, ("", None))
        self.draft.unknown, equation = context.choices.pick("equation", options)
        if equation:
            if not (equation in around.text.relations and around.is_near(equation)):
                context.doubt(
                    f"it may not be meant where the equation at {equation.origin} holds",
                    Evidence.SLIP,
                )
            heads = [h[0].text for h in map(around.text.head, equation.chain.sides) if h]
            # In `f(x, y) = c`, what stays is the name that has no other definition.
            heads.sort(key=lambda key: len(around.text.definitions[key]))
            for key in (self.draft.unknown, *heads[:1]):
                self.hold(key)
        return equation

    def resolve(self, part: Tree, bindings: Bindings) -> Tree:
        self._work += 1
        if self._work > MAX_PARTS:
            raise Skip("it is too long with its definitions put in")
        match part.op, part.args:
            case "index", _:
                return bindings.get(part, part)
            case "name", _:
                return self.named(part, None, bindings)
            case "call", (name, *args) if part.text:
                return self.primed_call(name, args, part.text, bindings)
            case "call", (name, *args):
                return self.named(name, args, bindings)
            case "pow", (Tree("name", (), "e"), power) if self._is_euler(power):
                return applied("exp", self.resolve(power, bindings))
            case "sum" | "prod" | "array", _:
                return self.reduction(part, bindings)
            case "each", _:
                return self.each(part, bindings)
            case "limit", _:
                return self.limit(part, bindings)
            case "held", _:
                return self.held(part, bindings)
            case "point", (slope,):
                return self.at_arguments(slope, bindings)
            case "derivative", (operand, *variables):
                return self.derivative(operand, variables, bindings, part.text)
            case "integral", (body, variable, *ends):
                own = Tree("formal", text=f"{variable.text}_0")
                inside = self.resolve(body, {**bindings, variable: own})
                return tree("integral", inside, own, *(self.resolve(x, bindings) for x in ends))
            case "gradient" | "prime", (operand,):
                return self.unnamed(part, operand, bindings)
            case "apply", (argument,) if part.text == "log" and self._has_two_logarithms():
                note = "`log` is read as of base {}"
                notes = ["", note.format(10), note.format(2)]
                base = self.context.choices.pick("log", ["log", "log10", "log2"], notes)
                return applied(base, self.resolve(argument, bindings))
            case "at", (_, *pairs) if any(v.op != "name" for v in pairs[::2]):
                raise Skip("a bar gives a value to something other than a variable")
        return part.map(lambda arg: self.resolve(arg, bindings))

    def _is_euler(self, power: Tree) -> bool:
        is_square = power == number(2) and self.context.around.definitions("e")
        return "e" not in self.context.variables and not is_square

    def _has_two_logarithms(self) -> bool:
        return any(t.word == "ln" for t in self.context.around.passage.chain.tokens)


def _point_of(subject: Tree, answer: Tree) -> dict[str, str]:
    r"""In `\partial L(\hat\theta)/\partial\theta`, the point may as well be the variable."""
    found = {}
    for part in subject.walk():
        if part.op == "derivative" and part.args[0].op == "call":
            variables = {key for variable in part.args[1:] for key in variable.keys}
            for point in sorted(part.args[0].keys - variables):
                key = unmarked(point)
                is_used = point in answer.keys, key in answer.keys
                is_same = (key in variables and not is_used[1]) or is_used == (False, True)
                if is_same and key not in part.args[0].keys:
                    found[point] = key
    return found


def _renamed(part: Tree, keys: dict[str, str]) -> Tree:
    text = keys.get(part.text, part.text) if part.op == "name" else part.text
    return replace(part.map(lambda arg: _renamed(arg, keys)), text=text)
