"""Print the API reference, from the docstrings: python docs/reference.py > docs/reference.md"""

import inspect
import re
import sys

import ope


def signature(name, thing):
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return name
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self" and not p.name.startswith("_")]
    return name + re.sub(r"<[^>]*>", "...", str(inspect.Signature(bare)))


def entry(name, thing):
    yield f"### `{name}`\n"
    plain_record = thing in (ope.Report, ope.Diagnostics, ope.Policy, ope.LogError, ope.ReliabilityWarning)
    heading = "" if plain_record else signature(name, thing) + "\n\n"
    yield f"```text\n{heading}{inspect.cleandoc(thing.__doc__)}\n```\n"
    if inspect.isclass(thing):
        ours = [base for base in reversed(thing.__mro__) if base.__module__.startswith("ope")]
        members = {key: member for base in ours for key, member in vars(base).items() if not key.startswith("_")}
        described = {k: m for k, m in members.items() if (inspect.isfunction(m) or type(m) is property) and m.__doc__}
        for key, member in described.items():
            shown = key if isinstance(member, property) else signature(key, member)
            yield f"- `{shown}`: {' '.join(inspect.cleandoc(member.__doc__).split(chr(10) * 2)[0].split())}"
        if described:
            yield ""


def lines():
    yield "# API reference\n\nMade from the docstrings by `docs/reference.py`.\n"
    for module in ope, ope.estimators, ope.sampling:
        yield f"## `{module.__name__}`\n"
        for name in sorted(module.__all__, key=str.lower):
            if callable(thing := getattr(module, name)):
                yield from entry(f"{module.__name__}.{name}", thing)


if __name__ == "__main__":
    sys.stdout.buffer.write("\n".join(lines()).encode())
