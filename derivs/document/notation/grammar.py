"""The grammar of a formula whose names nobody declared.

The LaTeX reader of a model file knows each name, and refuses what is ambiguous. Here nothing is
known yet, and each ambiguity is a choice, so that every reading gets its turn.
"""

from dataclasses import replace

from derivs.document.notation import dots, names, operators, reductions, tables
from derivs.document.notation.reader import Habits, Reader
from derivs.document.notation.tree import (
    INFINITY,
    Tree,
    applied,
    indicator,
    number,
    product,
    tree,
)
from derivs.document.skips import Evidence, Missing, Skip
from derivs.formula.read.latex.layout import BRACKETS, RELATIONS
from derivs.formula.read.latex.tokens import Item, split, walk
from derivs.formula.read.latex.vocabulary import THIN

_ENTRYWISE = {r"\odot": "hadamard", r"\circ": "hadamard", r"\oslash": "div"}
_MOMENTS = {"E": "expect", "Var": "variance", "var": "variance", "V": "variance"}
_CIRCULAR = ("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth")
_INVERSES = {name: f"a{name}" for name in _CIRCULAR} | {"exp": "ln", "logit": "sigmoid"}
_INVERSES |= dict.fromkeys(("sigmoid", "expit", "logistic"), "logit")


def parse(items: list[Item], habits: Habits, topic: str) -> Tree:
    return Parser([], habits, topic, set()).value(items)


def parse_argument(items: list[Item], habits: Habits) -> Tree:
    return Parser([], habits, "an argument", set()).argument(items)


def parse_condition(items: list[Item], habits: Habits) -> Tree:
    return Parser([], habits, "a condition", set()).condition(items)


class Parser(Reader):
    def value(self, items: list[Item], index: str = "") -> Tree:
        items = dots.filled(names.unbraced(items))
        is_evaluated = [item.text for item in items[-2:]] == [r"\mid", "_"] and items[2:]
        if is_evaluated and not any(map(operators.starts_derivative, items)):
            return operators.evaluated(self, self.value(items[:-2], index), items[-1].args[0])
        inner, terms = Parser(items, self.habits, self.topic, {*self.summed, index}), list[Tree]()
        while inner.peek().text or not terms:
            terms.append(inner._term())
        return terms[0] if len(terms) == 1 else tree("add", *terms)

    def condition(self, items: list[Item]) -> Tree:
        items = names.unbraced(items)
        if len(parts := split(items, ",", "and", r"\land")) > 1:
            return tree("compare", *map(self.condition, parts), text="&")
        signs = [item.text for item in items if item.text in RELATIONS]
        if not signs:
            raise Skip("a condition is given in words")
        sides = [*map(self.value, split(items, *RELATIONS))]
        if len(sides) == 2 and all(
            x.op == "name" and x.text in (*"ijkl", *self.summed) for x in sides
        ):
            sides = [Tree("index", text=side.text) for side in sides]
        links = [tree("compare", *sides[i : i + 2], text=sign) for i, sign in enumerate(signs)]
        return links[0] if len(links) == 1 else tree("compare", *links, text="&")

    def _term(self) -> Tree:
        is_negative = False
        while self.peek().text in ("+", "-"):
            is_negative ^= self.take().text == "-"
        factors = [self.factor()]
        while self.peek().text not in ("", "+", "-"):
            if op := _ENTRYWISE.get(self.peek().typed):
                self.at += 1
                factors = [tree(op, _product(factors), product(self._run()))]
            elif self.peek().text == "*":
                is_cross = self.take().typed in (r"\times", "×")
                factors += [Tree("dot", text="cross" if is_cross else "dot"), self.factor()]
            elif self.peek().text == "/":
                factors = self._quotient(_product(factors))
            else:
                factors.append(self.factor())
        return tree("neg", _product(factors)) if is_negative else _product(factors)

    def _run(self) -> list[Tree]:
        """Factors with no sign between them."""
        factors = [self.factor()]
        while self.peek().text not in ("", "+", "-", "*", "/"):
            factors.append(self.factor())
        return factors

    def _quotient(self, top: Tree) -> list[Tree]:
        self.at += 1
        below = self._run()
        is_fraction = top.op == below[0].op == "number" or below[-1].op in ("sum", "derivative")
        ends = [len(below), 1][:: -1 if is_fraction else 1]
        cut = self.reach("A slash", {"": ends[0], "its other possible end": ends[1]})
        return [tree("div", top, product(below[:cut])), *below[cut:]]

    def factor(self) -> Tree:
        item = self.peek()
        if item.text in ("+", "-"):
            self.at += 1
            return tree("neg", self.factor()) if item.text == "-" else self.factor()
        if (derivative := operators.derivative(self)) is not None:
            return derivative
        if item.text in (r"\sum", r"\prod", dots.ARRAY):
            return reductions.reduction(self)
        if item.text == r"\int":
            return reductions.integral(self)
        if item.text == r"\lim":
            return reductions.limit(self)
        if item.text == r"\frac" and [i.text for i in item.args[0][:2]] == ["-", r"\partial"]:
            self.items = [*self.items]
            self.items[self.at] = replace(item, args=[item.args[0][1:], item.args[1]])
            return tree("neg", self.factor())
        if item.text and names.is_unknown(item) and self._pass_over(item):
            return self.factor()
        if function := names.function_of(item):
            value = self._function(function)
        elif (tested := self._indicator()) is not None:
            value = tested
        elif item.text and (found := names.read_name(self.items, self.at, self.habits.letters)):
            value = self._named(found)
        else:
            value = self.scripted(self._primary())
        if self.peek().text == "!":
            self.at += 1
            return applied("factorial", value)
        return value

    def _pass_over(self, macro: Item) -> bool:
        """An undefined macro may only style what follows, or be a name. That can give a proof."""
        ahead = 1 + (self.peek(1).text == "[" and self.peek(2).text == "{")
        is_style = self.peek(ahead).braced or self.peek(ahead).text == "{"
        is_style |= self.at == 0 and self.peek(1).text == r"\frac"
        self.habits.doubt(f"the macro `{macro.text}` is never defined", Evidence.INNER_SLIP)
        if is_style:
            self.at += ahead
            self.habits.choices.notes[f"`{macro.text}` is read as only styling what follows"] = None
        return is_style

    def _primary(self) -> Tree:
        item = self.take()
        if item.is_number:
            if self.peek().is_number:
                raise Skip("two numbers stand side by side")
            return replace(number(item.text), is_bold=item.font in ("bold", "bb"))
        if item.text in (*BRACKETS, "{"):
            return self._bracket(item)
        if item.text == r"\infty":
            return INFINITY
        if item.text == r"\cases":
            return tables.cases(self, item.args[0])
        if item.text == r"\matrix":
            return tables.matrix(self, item.args[0])
        if item.text == r"\lVert":
            return self._norm(item)
        if item.text == r"\langle" and item.args:
            return replace(self._bracket(item), text="angle")
        match item.text, [*map(self.value, item.args)]:
            case r"\frac", [top, below]:
                return tree("div", top, below)
            case r"\binom", args:
                return applied("binomial", *args)
            case r"\lvert", [inside]:
                return tree("bars", inside)
            case r"\sqrt", [inside]:
                return applied("sqrt", inside)
            case r"\sqrt", [inside, degree]:
                return tree("pow", inside, tree("div", number(1), degree))
        raise Skip(f"`{item.text}` is not read here" if item.text else "a formula is cut short")

    def _bracket(self, item: Item) -> Tree:
        inside = names.unbraced(item.args[0])
        if any(inner.text in RELATIONS for inner in inside):
            return indicator(self.condition(inside))
        return tables.listed(self, split(inside, ","))

    def _norm(self, item: Item) -> Tree:
        order = self.take().args[0] if self.peek().text == "_" else []
        if self.peek().text == "^" and self.peek(1).text == "_":
            order = self.items.pop(self.at + 1).args[0]
        if [i.text for i in order] not in ([], ["2"], ["F"]):
            raise Skip("a norm is neither Euclid's nor Frobenius's")
        return tree("norm", self.value(item.args[0]))

    def _indicator(self) -> Tree | None:
        sign, holder = self.peek(), self.peek(1)
        if sign.text not in ("1", "I") or holder.text not in ("_", *BRACKETS):
            return None
        test = holder.args[0]
        test = test[0].args[0] if len(test) == 1 and test[0].text in BRACKETS else test
        if not any(item.text in RELATIONS for item in test):
            return None
        self.at += 2
        return indicator(self.condition(test))

    def scripted(self, base: Tree) -> Tree:
        while self.peek().text in names.SCRIPTS:
            if self.peek().text == "'":
                start = self.at
                while self.peek().text == "'":
                    self.at += 1
                order, point = self.at - start, self._lone_argument()
                if point and base.op != "name" and not self.habits.primes_transpose:
                    self.at += 1
                    return tree(
                        "derivative", self._taken_at(base, point), *[point] * order, text="d"
                    )
                base = self._primed(base, order)
            elif (script := self.take()).text == "^":
                base = self._raised(base, names.unbraced(script.args[0]))
            else:
                base = self._lowered(base, names.unbraced(script.args[0]))
        return base

    def _lone_argument(self) -> Tree | None:
        is_bracket = self.peek().text == "("
        return names.whole_name(self.peek().args[0], self.habits.letters) if is_bracket else None

    def _taken_at(self, function: Tree, point: Tree) -> Tree:
        r"""`(f g)(x)` and `(f \circ g)(x)`."""
        if function.op == "hadamard":
            return self._taken_at(function.args[0], self._taken_at(function.args[1], point))
        if function.op == "name" and function.text in (*self.habits.primed, *"fgh"):
            return tree("call", function, point)
        return function.map(lambda part: self._taken_at(part, point))

    def _primed(self, base: Tree, order: int) -> Tree:
        if order == 1 and (base.is_bold or self.habits.primes_transpose):
            return tree("transpose", base)
        return tree("prime", base, text=str(order)) if order else base

    def _lowered(self, base: Tree, below: list[Item]) -> Tree:
        texts = [item.text for item in below if item.text != ","]
        if texts == ["+"]:
            return applied("max", base, number(0))
        if {*texts} <= self.habits.letters & {*"ijklmn"}:
            return tree("entry", base, *(Tree("index", text=text) for text in texts))
        return operators.evaluated(self, base, below)

    def _raised(self, base: Tree, above: list[Item]) -> Tree:
        texts = [item.text for item in above]
        if not above:
            return base
        if texts[0] == "-" and names.is_transpose(above[1:]) and not self._is_power(base, texts[1]):
            return tree("transpose", tree("pow", base, tree("neg", number(1))))
        if (names.is_transpose(above) or texts == ["t"]) and not self._is_power(base, texts[0]):
            return tree("transpose", base)
        is_summed = texts == ["i"] and "i" in self.summed and base.op == "name"
        if is_summed and not self.habits.choices.either("^i", "`^i` is read as a power"):
            return replace(base, args=(Tree("index", text="i"), *base.args))
        return tree("pow", base, self.value(above))

    def _is_power(self, base: Tree, sign: str) -> bool:
        if sign not in ("T", "t") or base.is_bold:
            return False
        if not base.keys - {"e"} or sign == "t":
            return True
        return self.habits.is_value("T") and self.habits.choices.either("^T", "`^T` is a power")

    def _named(self, found: names.Printed) -> Tree:
        name, self.at = found.name, found.end
        bracket = self.peek()
        is_mean = name.text in ("E_bb", "E_bb_0") or (name.text, name.free_indices) == ("E", {"t"})
        is_mean |= (name.text, bracket.text) == ("E_0", r"\sum")
        if is_mean and bracket.text not in ("", "+", "-", *BRACKETS) and not found.above:
            return tree("expect", self.up_to(self.term_end(self.at)), text=_condition(name))
        if bracket.text in BRACKETS:
            if (whole := names.moment_name(name, bracket)) and self.habits.is_defined(whole.text):
                self.at += 1
                return self.scripted(self._raised(whole, found.above))
            if moment := "expect" if is_mean else self._moment(name, bracket):
                given, *conditions = split(names.unbraced(self.take().args[0]), r"\mid", ";")
                if conditions:
                    self.habits.doubt("an expectation is conditional")
                return self.scripted(
                    self._raised(
                        tree(moment, self.value(given), text=_condition(name)), found.above
                    )
                )
            is_raised = bool(found.above) and not found.above[0].is_number
            if is_raised and names.whole_name(bracket.args[0], self.habits.letters):
                self.habits.doubt(f"the superscript of `{name.text}` may be a label")
            is_inverse = [item.text for item in found.above] == ["-", "1"]
            if (is_inverse or not is_raised) and self.habits.is_call(
                name, bracket, found.primes > 0
            ):
                if is_inverse:
                    name, found = names.inverse(name), replace(found, above=[])
                    if not self.habits.is_defined(name.text):
                        raise Missing(f"the inverse of `{found.name.text}` is never defined")
                self.at += 1
                args = map(self.argument, names.entries(bracket))
                call = tree("call", name, *args, text="'" * found.primes)
                return self.scripted(self._raised(call, found.above))
        return self._raised(self._primed(name, found.primes), found.above)

    def _moment(self, name: Tree, bracket: Item) -> str:
        """An `E` is an expectation by its font, by its square bracket or by a derivative inside."""
        base, is_blackboard = names.base_of(name.text), "bb" in name.text.split("_")
        is_inside = any(map(operators.starts_derivative, walk(bracket.args[0])))
        is_e = base == "E" and (bracket.text != "(" or is_inside)
        return _MOMENTS.get(base, "") if is_blackboard or is_e or len(base) > 1 else ""

    def argument(self, items: list[Item]) -> Tree:
        """The `Y = y` of a probability stands for `y`."""
        return self.value(split(items, "=")[-1])

    def _function(self, name: str) -> Tree:
        word, scripts = self.take().word, dict[str, list[Item]]()
        while self.peek().text in names.SCRIPTS:
            script = self.take()
            scripts[script.text] = [*scripts.get(script.text, []), *(script.args or [[script]])[0]]
        above, primes = scripts.get("^", []), len(scripts.get("'", []))
        if [item.text for item in above] == ["-", "1"] and name not in ("det", "diag"):
            if name not in _INVERSES:
                raise Skip(f"the inverse of `{word}` is not read")
            name, above = _INVERSES[name], []
        is_log = name in ("log", "ln")
        if "_" in scripts and name == "softmax":
            whole = applied(name, *self._arguments(False))
            return self.scripted(self._lowered(whole, scripts["_"]))
        if "_" in scripts and not is_log:
            raise Skip(f"`{word}` has a subscript")
        args = self._arguments(is_log or name == "det")
        value = applied(name + "'" * primes, *args)
        if "_" in scripts:
            value = tree("div", value, applied("ln", self.value(scripts["_"])))
        return self.scripted(self._raised(value, above))

    def _arguments(self, takes_power: bool) -> list[Tree]:
        start, item = self.at, self.peek()
        if item.text in (*BRACKETS, "{"):
            if self.peek(1).text in ("^", "!"):
                stops = [start + 1, start + 2][:: -1 if takes_power else 1]
                end = self.reach("A function", {"": stops[0], "its power's other side": stops[1]})
                if end > start + 1:
                    return [self.up_to(end)]
            return [*map(self.value, split(names.unbraced(self.take().args[0]), ","))]
        first, end = self.factor(), self.term_end(start)
        after = run = self.at
        while _is_plain(first) and self.peek().is_letter and self.peek().gap < THIN:
            if names.function_of(self.peek()) or not _is_plain(self.factor()):
                break
            run = self.at
        self.at = start
        ends = {"": run, "its first factor only": after, "the end of the term": max(end, after)}
        return [self.up_to(self.reach("A function without brackets", ends))]


def _condition(operator: Tree) -> str:
    return "t" * ("t" in operator.free_indices or operator.text.endswith("_0"))


def _is_plain(factor: Tree) -> bool:
    base = factor.args[0] if factor.op == "pow" else factor
    return base.op in ("name", "number") and base.text != "e"


def _product(factors: list[Tree]) -> Tree:
    kept = [factor for factor in factors if factor.op != "dot"]
    signs = [factor.text for factor in factors if factor.op == "dot"]
    return tree("mul", *kept, text=min(signs)) if signs else product(kept)
