"""An evaluation as tables for people."""

from collections.abc import Iterator

from monitord.cli.output import plain, print_table
from monitord.offline.evaluate.scoring import WINDOW_S
from monitord.offline.evaluate.truth import Choice
from monitord.record.messages import Message

_NAMES_SHOWN = 8
# Each measure's unit and decimals, and what an alert needs to give it.
_PLACES = {
    "position": ("m", 0, "a fibre whose spacing is in its files or in --config"),
    "offset": ("m", 0, "a fibre long enough to show a call's curve"),
    "bearing": ("deg", 1, "several hydrophones, and their elements_m in --config"),
}


def print_scores(choice: Choice, results: list[Message]) -> None:
    """`results` holds each group's figures, and last those of all."""
    total = results[-1]
    for line in _preamble(choice, total):
        print(plain(line))
    print()
    header = ["By call", "Heard", "Recall %", "Precision %", "False", "Call-free h", "False/h", "At most"]
    if "predicted_recall" in total:
        header.insert(3, "Predicted %")
    print_table(header, map(_by_call, results))
    print()
    print_table(
        [f"By {WINDOW_S:g} s window", "Heard", "Recall %", "False", "False %"], map(_by_window, results)
    )
    print()
    for measure in _PLACES:
        if measure in total:
            _print_places(measure, results)
    if total["extra"] or any(measure in total for measure in _PLACES):
        print(f"Extra alerts, on calls that had one already: {total['extra']}.")
    if total["untimed_files"]:
        heard = f"{total['untimed_files_heard']} of {total['untimed_files']}"
        print(f"Files labelled with the call but with no times: heard in {heard}.")
    print(f"Intervals and bounds are 95 %. For the last row, the bootstrap drew {total['resampled']}.")


def _print_places(measure: str, results: list[Message]) -> None:
    (unit, digits, needs), total = _PLACES[measure], results[-1][measure]
    header = [f"By {measure}", "Placed", f"Within {total['tolerance']:g} {unit}", "%"]
    header += [f"Median error, {unit}", "Worst", "Within stated error %"]
    print_table(header, (_by_place(result, measure, digits) for result in results if measure in result))
    if results[-1]["heard"] and not total["placed"]:
        print(f"No alert gave its {measure}. That takes {needs}.")
    print()


def _by_place(result: Message, measure: str, digits: int) -> list[object]:
    place = result[measure]
    row = [result["group"] or "all", *(f"{place[key]}/{place['calls']}" for key in ("placed", "within"))]
    row.append(f"{100 * place['within_share']:.1f}")
    if not place["placed"]:
        return [*row, None, None, None]
    errors = (f"{place[key]:.{digits}f}" for key in ("median_error", "worst_error"))
    return [*row, *errors, f"{100 * place['within_stated_share']:.1f}"]


def _preamble(choice: Choice, total: Message) -> Iterator[str]:
    amount = f"{total['files']} files, {total['hours']:.3f} h"
    yield f"{total['detector']} at threshold {total['threshold']:g}: {amount}"
    if "mixed_db" in total:
        base = "in their band" if total["mixed_from"] == "band" else "from level_db"
        yield f"Simulated: {total['mixed_calls']} calls mixed in at {total['mixed_db']:g} dB {base}"
        yield "Predicted: the recall that the daemon's hearing records give for those levels"
    else:
        for kind, names in (
            ("Calls", choice.calls),
            ("Left out", choice.ignored),
            ("Not calls", choice.others),
        ):
            listed = [name or "(blank)" for name in sorted(names)[:_NAMES_SHOWN]]
            if names or kind == "Calls":
                yield f"{kind}: {', '.join(listed) or 'none labelled'}" + ", ..." * (len(names) > len(listed))
    if total["model_labelled"]:
        yield "These figures rest on model-labelled data, not on human labels."


def _share(result: Message, name: str, digits: int = 1) -> str | None:
    if result[name] is None:
        return None
    share, low, high = (f"{100 * value:.{digits}f}" for value in (result[name], *result[f"{name}_interval"]))
    return f"{share} ({low}-{high})"


def _by_call(result: Message) -> list[object]:
    predicted = [result["predicted_recall"]] if "predicted_recall" in result else []
    rates = result["false_per_hour"], result["false_per_hour_upper"]
    return [
        result["group"] or "all",
        f"{result['heard']}/{result['calls']}",
        _share(result, "recall"),
        *(None if share is None else f"{100 * share:.1f}" for share in predicted),
        _share(result, "precision"),
        result["false"],
        f"{result['call_free_hours']:.3f}",
        *(None if rate is None else f"{rate:.2f}" for rate in rates),
    ]


def _by_window(result: Message) -> list[object]:
    return [
        result["group"] or "all",
        f"{result['heard_windows']}/{result['call_windows']}",
        _share(result, "window_recall"),
        f"{result['false_windows']}/{result['free_windows']}",
        _share(result, "window_false_share", 2),
    ]
