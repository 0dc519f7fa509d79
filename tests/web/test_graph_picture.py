"""Whatever the names and whatever is opened, the picture holds each name once and each read."""

import random
from itertools import combinations
from urllib.parse import parse_qsl, urlsplit

import msgspec
import pytest

from headwater.model.graph import Asset, Graph, Job, Read, Step
from headwater.model.topology import Topology
from headwater.web.graphs import picture, scope
from headwater.web.graphs.links import Links
from headwater.web.graphs.view import View
from tests.web.warehouse import HUB, Model, models

WORDS = ("a", "a_", "stg", "raw", "x,y", "50%", "注文", "s3://b/", "w" * 40, "9", "10", "é e")


def linked(made, project=lambda model: ""):
    def job(model):
        step = Step(model.name, tuple(map(Read, model.reads)), (model.name,))
        return Job(model.name, (step,), tags=model.tags, project=project(model))

    assets = tuple(Asset(model.name) for model in made)
    return Links(Topology(Graph(tuple(map(job, made)), assets)), ())


def odd_models(chance):
    names = {
        chance.choice("._-").join(chance.choices(WORDS, k=chance.randint(1, 4))) + "z"
        for _ in range(chance.choice([5, 60, 400]))
    }
    order = chance.sample(sorted(names), len(names))
    return [
        Model(
            name,
            tuple(chance.sample(order[: chance.choice([1, place])][:place], min(place, 1))),
            tuple(chance.sample(["x", "y", "owner=a", "owner=b"], chance.randint(0, 2))),
        )
        for place, name in enumerate(order)
    ]


def drawn(links, view):
    """By way of its URL, as a browser would come to it."""
    view = msgspec.convert(dict(parse_qsl(urlsplit(view.url).query)), View, strict=False)
    found = scope.scope_of(links, view)
    members = scope.members_of(links, found)
    return picture.draw(links, members, scope.opened(members, found.view).ids, view.node)


def boxes(shown):
    return [shape.member for shape in shown.shapes if not shape.group]


def assert_sound(shown, made):
    leaves = [shape for shape in shown.shapes if not shape.inside]
    held = [name for each in leaves for name in (each.group.names if each.group else [each.member])]
    assert len(held) == len(set(held))
    assert len({shape.key for shape in shown.shapes}) == len(shown.shapes)
    for one, other in combinations(leaves, 2):
        apart = one.x + one.width <= other.x or other.x + other.width <= one.x
        assert apart or one.y + one.height <= other.y or other.y + other.height <= one.y
    for frame in shown.shapes:
        for each in frame.inside:
            assert frame.x < each.x and each.x + each.width < frame.x + frame.width
            assert frame.y < each.y and each.y + each.height < frame.y + frame.height
        if not frame.group:
            assert "".join(line.text for line in frame.lines) == frame.member
    arrows = {(arrow.source, arrow.target) for arrow in shown.arrows}
    crossing = 0
    for model in made:
        for read in model.reads:
            ends = shown.holders.get(read), shown.holders.get(model.name)
            if all(ends) and ends[0] is not ends[1]:
                crossing += 1
                assert any((one, other) in arrows for one in ends[0].path for other in ends[1].path)
    assert sum(arrow.reads for arrow in shown.arrows) == crossing
    return set(held)


@pytest.mark.parametrize("seed", range(12))
def test_any_walk_through_any_graph_gives_a_sound_picture(seed):
    chance = random.Random(seed)
    made = odd_models(chance)
    links = linked(made, lambda model: "pq"[len(model.name) % 2] if seed % 2 else "")
    whole = View(by=chance.choice(["", "tag", "tag:owner", "none", "project"]))
    for view in (whole, View(around=made[0].name)):
        for _ in range(4):
            shown = drawn(links, view)
            held = assert_sound(shown, made)
            assert view.around or held == {model.name for model in made}
            shape = chance.choice(shown.shapes)
            if shape.group:
                view = (view.folding if shape.inside else view.opening)(shape.group.id)
                (after,) = (each for each in drawn(links, view).shapes if each.key == shape.key)
                assert bool(after.inside) != bool(shape.inside)
            else:
                view = view.expanding(shape.member, "down")
                readers = {model.name for model in made if shape.member in model.reads}
                assert readers <= drawn(links, view).holders.keys()


@pytest.mark.parametrize("dotted", [True, False])
def test_ten_thousand_open_on_a_few_groups_and_any_one_can_be_reached(dotted):
    plain = [Model(f"t{n}", (f"t{n // 2}",) if n else ()) for n in range(10_000)]
    made = models(10_000) if dotted else plain
    links = linked(made)
    first = drawn(links, View())
    assert len(first.holders) == 10_000 and len(first.shapes) < 50
    view = View()
    for model in random.Random(1).sample(made, 12):
        view = scope.opened(
            scope.members_of(links, scope.scope_of(links, view)), view.but(node=model.name)
        ).view
        shown = drawn(links, view)
        assert model.name in boxes(shown) and len(shown.shapes) <= scope.MAX_BOXES


def test_projects_are_the_outermost_groups_and_tags_come_next():
    links = linked(models(600), lambda model: "ingest" if model.name.startswith("raw") else "shop")
    shown = drawn(links, View(by="tag:owner", node=HUB))
    labels = [shape.group.label for shape in shown.holders[HUB].path if shape.group]
    assert labels == ["shop", "platform"]
