"""Templates to HTML. Everything is escaped unless a function here builds it as `Markup`."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from headwater.model.printing import printed, size
from headwater.model.reasons import Reason, Why, label
from headwater.model.times import format_duration, format_time
from headwater.model.wording import count
from headwater.service import Service
from headwater.service.views.common import ReasonView
from headwater.web import permits, static_files, zones
from headwater.web.forms import form_fields
from headwater.web.zones import local, stamp, zone_name

if TYPE_CHECKING:
    import jinja2

MAX_SHOWN_CHARACTERS = 2000

_NAME = "\0"
# Templates write their links from the root, and a server under a path moves them all at once.
# Users' text cannot match, because its quotes are escaped.
_COMMAND = re.compile(r"`([^`]+)`")
_OWN_URL = re.compile(r'(\s(?:href|src|action|data-(?:post|then|page|source|root))=")/')
_TERM = re.compile(r"[\d.]+[a-z]+")
_STORED_TIME = re.compile(r"(?<= )(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC")
_AFTER_WORD = re.compile(r"(?<=[._/])(?=[^._/])")
_UNBROKEN_CHARACTERS = 20
_TEMPLATES = Path(__file__).with_name("templates")

# Set for each page as it is drawn, since macros do not see the page's variables.
_permit: ContextVar[Callable[[str, Mapping[str, Any]], bool] | None] = ContextVar("permit")


def render(
    request: Request,
    template: str,
    context: dict[str, Any],
    status: int = 200,
    *,
    service: Service | None = None,
) -> Response:
    """Without `service`, the page has no button that acts."""

    def here(**changes: object) -> str:
        """This page's URL with some of its parameters changed, or removed by None."""
        return link(quote(request.scope["path"]), **{**request.query_params, **changes})

    visitor = request.scope.get("visitor")
    theme = request.cookies.get("headwater_theme")
    zones.reader_zone.set(zones.zone_named(request.cookies.get(zones.COOKIE)))
    _permit.set(partial(permits.may, service, visitor.actor) if service and visitor else None)
    html = (
        _environment()
        .get_template(template)
        .render(
            context,
            here=here,
            now=datetime.now(UTC),
            theme=theme if theme in ("light", "dark") else None,
            actor=visitor.actor if visitor else None,
        )
    )
    if base := request.scope["base_path"]:
        html = _OWN_URL.sub(rf"\1{base}/", html)
    return HTMLResponse(html, status)


def may(url: str, fields: Mapping[str, Any] | None = None) -> bool:
    """Whether the reader may post these fields to a route of the API."""
    permit = _permit.get()
    return permit is not None and permit(url, fields or {})


def link(path: str, name: str | None = None, /, **parameters: object) -> str:
    """Return a URL of this site. A name may hold any character, slashes too."""
    if name is not None:
        path = f"{path}/{quote(name, safe='')}"
    query = urlencode({key: value for key, value in parameters.items() if value not in (None, "")})
    return f"{path}?{query}" if query else path


def sentence(reason: ReasonView) -> Markup:
    """Return a reason's sentence, with links to the asset and the run that it names."""
    moment = reason.time.timestamp() if reason.time else None
    blank = Reason(Why(reason.kind), _NAME, "", moment, reason.id or 0, reason.detail or "")
    html = str(escape(clipped(str(blank))))
    html = _COMMAND.sub(r"<code>\1</code>", html)
    if reason.time:
        html = html.replace(format_time(reason.time.timestamp()), dated(reason.time), 1)
    if reason.kind in (Why.TICK, Why.NEXT_TICK) and reason.detail:
        cron = str(escape(reason.detail))
        html = html.replace(cron, f"<code>{cron}</code>", 1)
    if reason.id:
        path = "/requests" if reason.kind == Why.BACKFILL else "/runs"
        numbered = rf"\b(?:[Rr]un|Backfill) {reason.id}\b"
        html = re.sub(numbered, rf'<a href="{path}/{reason.id}">\g<0></a>', html, count=1)
    name = Markup('<a href="{}">{}</a>').format(
        link("/assets", reason.name or "", partition=reason.partition),
        label(reason.name or "", reason.partition),
    )
    return Markup(html.replace(_NAME, name, 1))


def relative(moment: datetime | None) -> Markup:
    """Return "5m ago" or "in 2h", with the exact time as its title."""
    if moment is None:
        return Markup('<span class="faint">&ndash;</span>')
    seconds = moment.timestamp() - time.time()
    span = duration(round(abs(seconds)))
    if abs(seconds) >= 600:
        span = duration(round(abs(seconds) / 60) * 60)
    text = "now" if abs(seconds) < 1 else f"in {span}" if seconds > 0 else f"{span} ago"
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        moment.isoformat(timespec="seconds"), stamp(moment), text
    )


def dated(moment: datetime) -> Markup:
    """Return the date, the time and the zone. A narrow column may break it after the date."""
    day, clock = stamp(moment).split(" ", 1)
    return Markup(
        '<time class="dated" datetime="{}"><span>{}</span> <span>{}</span></time>'
    ).format(moment.isoformat(timespec="seconds"), day, clock)


def in_own_zone(text: str) -> str:
    """Rewrite the times in a sentence of ours that was stored with them in UTC."""
    with suppress(ValueError, OverflowError):  # a name or a key in it may only look like a time
        return _STORED_TIME.sub(lambda found: stamp(datetime.fromisoformat(f"{found[1]}Z")), text)
    return text


def duration(seconds: float, units: int = 2) -> str:
    return "\N{NO-BREAK SPACE}".join(_TERM.findall(format_duration(seconds))[:units])


def clipped(text: str, limit: int = MAX_SHOWN_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\N{HORIZONTAL ELLIPSIS}"


def breakable(name: str) -> Markup:
    """Return a name that wraps between its words, if it is long enough to need to."""
    words = _AFTER_WORD.split(name) if len(name) > _UNBROKEN_CHARACTERS else [name]
    return Markup("<wbr>").join(words)


def shown(value: object, limit: int = MAX_SHOWN_CHARACTERS) -> str:
    """Return a value of an extra, a parameter or a table's cell as short text."""
    return clipped(printed(value), limit)


def percent(part: float, whole: float) -> str:
    return f"{min(max(100 * part / whole, 0), 100) if whole else 0:.2f}%"


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # on the first page: a server that only takes updates never needs it

    from headwater.web.template_cache import TemplateCache

    syntax: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        bytecode_cache=TemplateCache(syntax),
        **syntax,
    )
    filters = (clipped, duration, percent, relative, sentence, shown, size, stamp)
    environment.filters |= {each.__name__: each for each in (*filters, dated, local, zone_name)}
    for each in (breakable, in_own_zone, printed, form_fields):
        environment.filters[each.__name__] = each
    environment.filters["counted"] = count
    environment.filters["number"] = "{:,}".format
    environment.globals.update(link=link, static=static_files.url, version=static_files.version())
    # The macros of every file in `parts` are `ui.NAME` to all templates, and to each other.
    ui = SimpleNamespace()
    environment.globals.update(ui=ui, may=may)
    for path in sorted((_TEMPLATES / "parts").glob("*.html")):
        module = environment.get_template(f"parts/{path.name}").module
        for name, part in vars(module).items():
            if not name.startswith("_"):
                assert not hasattr(ui, name), f"two files in parts define {name}"
                setattr(ui, name, part)
    return environment
