"""A report's main figures, as a few lines for the terminal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgesift_tools.quantize import Quantized
    from edgesift_tools.report.figures import Report


def summary(report: "Report") -> str:
    certificate = report.certificate
    truth = "" if report.against == "labels" else ", against its own answers on the originals"
    interval = " (95% interval: {:.1%} to {:.1%})".format(*report.recall_interval) if report.recall_interval else ""
    sizes = {each.file: each.file_bytes for each in report.runtimes}
    lines = {
        "certified recall": certificate.sentence(),
        "measured on": f"{report.target_rows} targets and {report.background_rows} others"
        + (" (test rows)" if report.rows == "test" else " (the rows that set the threshold: there are no test rows)"),
        "cloud model accuracy": percent(report.cloud.accuracy if report.cloud else None) + truth,
        "measured recall": percent(report.recall) + interval,
        "false forwards": f"{percent(report.false_forward_rate)} (leak {percent(report.leak, 2)})",
        "filter files": ", ".join(f"{name} {size_text(size)}" for name, size in sizes.items()),
        "cloud calls saved": f"{percent(report.calls_saved)} at a {report.event_rate * 100:g}% event rate",
    }
    if report.unreadable:
        lines["unreadable samples"] = f"{len(report.unreadable)}, left out"
    return "\n".join([f"{report.name} ({report.id}): {report.verdict}", *aligned_lines(lines)])


def quantization_summary(result: "Quantized") -> str:
    speedup = result.float_milliseconds / result.int8_milliseconds
    speed = f"{speedup:.1f} times as fast" if speedup >= 1 else "INT8 is SLOWER here, and saves only size"
    lines = {
        "layers": f"{result.layers - len(result.float_layers)} of {result.layers} in INT8, by {result.calibration}",
        "size": f"{size_text(result.float_bytes)} -> {size_text(result.int8_bytes)}",
        "latency": f"{result.float_milliseconds:.3g} ms -> {result.int8_milliseconds:.3g} ms on one thread: {speed}",
    }
    for name, each in (("held-out", result.held_out), ("test", result.test)):
        if each:
            accuracy = f", accuracy {percent(each.float_accuracy)} -> {percent(each.int8_accuracy)}"
            lines[f"{each.rows} {name} rows"] = f"agreement {percent(each.agreement)}" + accuracy * (
                each.float_accuracy is not None
            )
    lines["model.tflite"] = (
        f"{size_text(result.tflite_bytes)}, with model.onnx's answer on {percent(result.tflite_agreement)} of samples"
        if result.tflite_bytes
        else f"not written: {result.tflite_obstacle}"
    )
    return "\n".join(
        ["From float to INT8:", *aligned_lines(lines), *([summary(result.bundle)] if result.bundle else [])]
    )


def aligned_lines(lines: dict[str, str]) -> list[str]:
    width = max([21, *map(len, lines)])
    return [f"  {name:<{width}} {text}" for name, text in lines.items()]


def percent(share: float | None, digits: int = 1) -> str:
    return "n/a" if share is None else f"{share:.{digits}%}"


def size_text(size: float) -> str:
    return f"{size / 1024**2:.2f} MB" if size >= 1024**2 else f"{size / 1024:.1f} KB"
