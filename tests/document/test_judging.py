import re
from pathlib import Path

import pytest

from derivs.document.judging import judge_statement
from derivs.document.text.facts import Text
from derivs.document.text.statements import statements

TEXT = Path(__file__).with_name("statements.txt").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^=== ([a-z ]+)(?:: (.*))?\n((?:(?!===).*\n)*)", TEXT, re.MULTILINE)


@pytest.mark.parametrize(("verdicts", "words", "source"), BLOCKS, ids=range(len(BLOCKS)))
def test_a_statement_gets_its_verdict(tmp_path, verdicts, words, source):
    (path := tmp_path / "notes.md").write_text(source, encoding="utf-8")
    text = Text(path)
    rows = [judge_statement(text, found, 60).verdict for found in statements(text)]
    assert [row.status for row in rows] == verdicts.split(), [row.message for row in rows]
    assert words in " ".join([rows[-1].message, *(rows[-1].assumed or ())])
