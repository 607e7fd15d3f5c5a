"""Prints a benchmark's figures, and compares them with their targets."""


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def show(label: str, value: float, unit: str, remark: str = "") -> None:
    digits = f"{value:,.0f}" if value >= 1000 or isinstance(value, int) else f"{value:.3g}"
    print(f"  {label:46}{digits:>9} {unit:6} {remark}".rstrip(), flush=True)


def _judged(comparison: str, target: str, met: bool) -> str:
    return f"{comparison}; target {target}: {'met' if met else 'MISSED'}"


def at_most(value: float, most: float, unit: str) -> str:
    return _judged(f"{value:+.2f} {unit}", f"at most {most:g}", value <= most)


def under(value: float, most: float) -> str:
    return f"target at most {most:g}: {'met' if value <= most else 'MISSED'}"


def percent_slower(value: float, baseline: float, most: float) -> str:
    return at_most(100 * (value / baseline - 1), most, "%")


def times(value: float, baseline: float, most: float) -> str:
    return _judged(f"{value / baseline:.2f} times", f"at most {most:g}", value <= most * baseline)


def times_faster(value: float, baseline: float, least: float) -> str:
    return _judged(f"{baseline / value:.1f} times faster", f"at least {least:g}", baseline >= least * value)


def at_least(value: float, least: float) -> str:
    return f"target at least {least:g}: {'met' if value >= least else 'MISSED'}"


def holds(claim: str, is_true: bool) -> None:
    print(f"  {claim:46}{'yes' if is_true else 'NO':>9}", flush=True)
