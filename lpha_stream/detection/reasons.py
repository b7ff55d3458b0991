"""Findings, in an engineer's words."""

from collections.abc import Sequence

from lpha_stream.detection.findings import MOST_FINDINGS, Finding


def in_words(findings: Sequence[Finding]) -> str:
    return "; ".join(map(_clause, findings)) + "."


def of_a_fault(findings: Sequence[Finding]) -> str:
    name = findings[0].outputs[0]
    rest = in_words(findings).removeprefix(name)
    return f"The readings are those of this fault. It shows most in {name}, which{rest}"


def listed(names: Sequence[str]) -> str:
    """
    >>> listed(["a"]), listed(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _clause(finding: Finding) -> str:
    change = finding.changes[0]
    name, size = change.channel, change.size
    if change.kind == "offset":
        amount = f"{abs(size):,.0f}" if 100 <= abs(size) < 1e9 else f"{abs(size):.3g}"
        amount += " higher" if size > 0 else " lower"
        return (
            f"{name} reads {amount} than expected"
            if finding.outputs
            else f"{name} is commanded {amount} than usual"
        )
    if change.kind == "noise":
        if size < 1:
            return f"{name} has {1 - size:.0%} less noise than usual"
        return (
            f"{name} is {size:.3g} times as noisy as usual"
            if size >= 2
            else f"{name} has {size - 1:.0%} more noise than usual"
        )
    subject = f"{listed(finding.outputs)} {'respond' if finding.outputs[1:] else 'responds'}"
    inputs = listed(finding.inputs) if len(finding.inputs) <= MOST_FINDINGS else "the inputs"
    if size < -0.1:
        return f"{subject} in reverse to {inputs}"
    if size >= 2:
        return f"{subject} {size:.3g} times as much to {inputs}"
    return f"{subject} {min(abs(size - 1), 1):.0%} {'more' if size > 1 else 'less'} to {inputs}"
