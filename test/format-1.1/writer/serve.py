"""Runs each line of Python that a test sends, as JSON, and answers with the value of its last expression."""

import ast
import json
import sys
import traceback

import helpers

for line in sys.stdin:
    try:
        *statements, last = ast.parse(json.loads(line)).body
        is_value = isinstance(last, ast.Expr)
        exec(compile(ast.Module(statements + ([] if is_value else [last]), []), "test", "exec"), vars(helpers))
        value = eval(compile(ast.Expression(last.value), "test", "eval"), vars(helpers)) if is_value else None
        answer = {"value": value}
    except Exception:
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer, default=repr), flush=True)
