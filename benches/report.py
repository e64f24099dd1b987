"""Prints Markdown tables, and remembers whether a target was missed."""

missed: list[str] = []


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def verdict(met: bool, target: str) -> str:
    if not met:
        missed.append(target)
    return f"{target}: {'met' if met else 'MISSED'}"
