"""A fleet's state as lines for the terminal, and as a page."""

from edgesift_tools.monitor.findings import FilterState, Fleet
from edgesift_tools.report.summary import aligned_lines, percent


def text(fleet: Fleet) -> str:
    lines = []
    for each in fleet.filters:
        facts = {
            "devices": f"{each.devices:,}",
            "live recall": _recall(each),
            "recorded": f"{each.events:,} events, of which {each.audits:,} are audits",
            "forward rate": f"{percent(each.forward_rate, 2)} of {each.decisions:,} decisions",
            "score drift": "n/a" if each.drift is None else f"{each.drift:.2f}",
        }
        lines += [f"{each.model} {each.filter}", *aligned_lines(facts)]
        for column in each.columns:
            top = "".join(f", {value!r:.40} {share:.0%}" for value, share in column.top)
            lines += aligned_lines({f"  {column.name}": f"{column.empty_rate:.0%} empty{top}"})
    lines += [f"{each.model} {each.newer} against {each.older}: {each.verdict}" for each in fleet.comparisons]
    lines += [f"warning: {each}" for each in fleet.warnings] + [f"ALARM: {each}" for each in fleet.alarms]
    return "\n".join(lines)


def page(fleet: Fleet) -> str:
    from edgesift_tools.report.pages import render

    return render("fleet.html", fleet=fleet)


def _recall(state: FilterState) -> str:
    if state.recall is None:
        return state.state
    low, high = state.recall_interval
    return f"{state.recall:.1%} (95% interval: {low:.1%} to {high:.1%}); wanted: {state.promised_recall * 100:g}%"
