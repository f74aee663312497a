"""Renders the templates of the timeline, the alert log and the printable pages."""

import functools
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from streamer.bundled import get_bundled_path
from streamer.domain.schedule import SCHEDULE
from streamer.protocol import catalogue
from streamer.protocol.catalogue import ENGLISH, format_entry
from streamer.protocol.messages import CLEARED, VERDICTS, Alert
from streamer.protocol.times import format_timestamp
from streamer.protocol.tone import VOICE_TONES
from streamer.reports.chart import Chart
from streamer.reports.handover import Handover, create_handover, describe_comparison
from streamer.reports.period import Period
from streamer.reports.selection import select_most_serious
from streamer.text import escape_line

if TYPE_CHECKING:
    import jinja2

MAX_LOG_ROWS = 100
MAX_LISTED_BOUTS = 12  # In a shift summary, which should fit one sheet.
# These can fill hours, so a report gives their totals and lists none of their bouts.
TOTALLED_KINDS = ("snore", "laugh", "animal")
_FORMATTERS: dict[str, Callable[..., str]] = {  # By their names in the templates.
    "format_date": catalogue.format_date,
    "format_duration": catalogue.format_duration,
    "format_number": catalogue.format_number,
    "describe_alert": catalogue.explain_alert,
    "describe_held_back": catalogue.explain_held_back,
    "describe_mode": catalogue.describe_mode,
    "describe_comparison": describe_comparison,
    "get_label": catalogue.get_label,
}


def load_stylesheet() -> str:
    return "".join(
        (get_bundled_path("web") / name).read_text("utf-8") for name in ("chart.css", "report.css")
    )


def render_timeline(period: Period) -> str:
    return render_template("timeline.html", period.language, period=period)


def get_logged_alerts(period: Period) -> list[Alert]:
    """Return the `MAX_LOG_ROWS` most serious alerts and every open one, newest first."""
    ids = {a.id for a in select_most_serious(period.alerts, MAX_LOG_ROWS, attrgetter("cause"))}
    return [a for a in reversed(period.alerts) if a.id in ids or a.state != CLEARED]


def render_alert_log(period: Period) -> str:
    values = {"period": period, "alerts": get_logged_alerts(period), "live": True}
    return render_template("alert-log.html", period.language, **values)


def render_section(title: str, period: Period, handover: Handover | None = None) -> str:
    """Render the report on a bed, which has a `handover`, or else on a recording."""
    values = {"title": title, "period": period, "alerts": period.alerts, "handover": handover}
    return render_template("section.html", period.language, live=handover is not None, **values)


def render_shift_summary(period: Period) -> str:
    title = format_entry("report", "shift_summary", language=period.language)
    section = render_section(period.bed, period, create_handover(period))
    return render_page(title, [section], period.language)


def render_page(title: str, sections: Iterable[str], language: str = ENGLISH) -> str:
    """Render a self-contained page from the results of `render_section`."""
    return render_template(
        "page.html", language, title=title, sections=sections, style=load_stylesheet()
    )


def render_template(template: str, language: str, **values: Any) -> str:
    def translate(code: str, **values: object) -> str:
        return format_entry("report", code, values, language)

    values |= {name: functools.partial(f, language=language) for name, f in _FORMATTERS.items()}
    return _get_environment().get_template(template).render(values, t=translate, language=language)


@functools.cache
def _get_environment() -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamer.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        escape_line=escape_line,
        most_serious=lambda items, limit, name: select_most_serious(items, limit, attrgetter(name)),
        timestamp=format_timestamp,
        unwrap=lambda s: escape_line(" ".join(s.split())),
    )
    environment.globals.update(Chart=Chart, VOICE_TONES=VOICE_TONES, SCHEDULE=SCHEDULE)
    environment.globals.update(MAX_LOG_ROWS=MAX_LOG_ROWS, MAX_LISTED_BOUTS=MAX_LISTED_BOUTS)
    environment.globals.update(TOTALLED_KINDS=TOTALLED_KINDS, VERDICTS=VERDICTS)
    return environment
