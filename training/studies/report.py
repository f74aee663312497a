"""A study's results as JSON, as a page, and as a few lines for the terminal."""

from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import jinja2

from training.run import write_json
from training.scoring.plots import plot_confusion, plot_curves


@dataclass
class ReportExtras:
    """Study-specific additions to the common report."""

    remarks: list[str] = field(default_factory=list)
    figures: dict[str, str] = field(default_factory=dict)  # File name to caption.


def write_report(results: dict[str, Any], output_directory: Path) -> None:
    write_json(output_directory / "results.json", results)
    (output_directory / "plots").mkdir(exist_ok=True)
    plot_numbers = count(1)

    def write_plots(title: str, scores: dict[str, Any]) -> dict[str, str]:
        """Draw a method's plots, and return their descriptions by file name."""
        stem, curves = f"plots/{next(plot_numbers)}", scores["curves"]
        plot_confusion(scores["confusion"], title, output_directory / f"{stem}-confusion.png")
        descriptions = {f"{stem}-confusion.png": f"Confusion matrix of {title}"}
        if curves:
            epochs = [dict(zip(curves, e, strict=True)) for e in zip(*curves.values(), strict=True)]
            plot_curves(epochs, output_directory / f"{stem}-curves.png")
            descriptions[f"{stem}-curves.png"] = (
                f"Training curves of {title}, as the mean of its folds"
            )
        return descriptions

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("training.studies", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("page.html").render(results, write_plots=write_plots)
    (output_directory / "index.html").write_text(page, "utf-8", "replace")


def format_summary(results: dict[str, Any]) -> str:
    lines = []
    for table in results["tables"]:
        for name, protocol in table["protocols"].items():
            lines.append(f"{table['title']}, {name}: {protocol['tested']} clips tested")
            lines.append(
                f"  {'':30}accuracy  precision   UAR  95% interval    fold mean  published"
            )
            for method, row in protocol["methods"].items():
                interval = " to ".join(map(str, row["uar_interval"] or ()))
                lines.append(
                    f"  {method:30}{row['accuracy']:8}{row['macro_precision']:11}{row['uar']:6}"
                    f"  {interval:16}{row['fold_uar']['mean']:9}  {row['published']}".rstrip()
                )
    return "\n".join(lines + results["remarks"])
