"""Filling in an operator's templated fields."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from headwater.compat.airflow.operators import XComArg
from headwater.define.steps import substitute
from headwater.model.errors import UsageError


class DagParam:
    """Stands for an argument of a `@dag` function, which a run's params may replace."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return f"{{{{ params[{self.name!r}] }}}}"


def render(value: Any, context: Mapping[str, Any], extensions: Sequence[str]) -> Any:
    """Only text in the DAG's file is a template: results and params arrive as they are."""

    def fill(each: Any) -> Any:
        if isinstance(each, XComArg):
            return each.resolve(context)
        if isinstance(each, DagParam):
            return context["params"][each.name]
        if not isinstance(each, str):
            return each
        is_file = each.endswith(tuple(extensions))
        return _render(each, context, is_file) if is_file or "{{" in each or "{%" in each else each

    return substitute(value, fill)


def _render(text: str, context: Mapping[str, Any], is_file: bool) -> Any:
    import jinja2
    from jinja2.nativetypes import NativeEnvironment
    from jinja2.sandbox import SandboxedEnvironment

    dag = context["dag"]
    beside = os.path.dirname(dag.location.rpartition(":")[0])
    kind = NativeEnvironment if dag.render_template_as_native_obj else SandboxedEnvironment
    environment = kind(
        loader=jinja2.FileSystemLoader([beside, *dag.template_searchpath], encoding="utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.do"],
    )
    environment.filters.update(
        ds=lambda moment: moment.strftime("%Y-%m-%d"),
        ds_nodash=lambda moment: moment.strftime("%Y%m%d"),
        ts=lambda moment: moment.isoformat(),
        ts_nodash=lambda moment: moment.strftime("%Y%m%dT%H%M%S"),
    )
    environment.filters.update(dag.user_defined_filters)
    try:
        template = environment.get_template(text) if is_file else environment.from_string(text)
        return template.render({**dag.user_defined_macros, **context})
    except jinja2.TemplateNotFound as error:
        raise UsageError(
            f"There is no template file {error.name!r} beside the DAG's file. "
            "To run a script without rendering it, put a space after its name."
        ) from None
    except jinja2.TemplateError as error:
        raise UsageError(f"The template {text[:200]!r} cannot be filled in: {error}.") from None
