from derivs.formula.text_printer import to_text


def to_latex(node, scope=None):
    return to_text(node)
